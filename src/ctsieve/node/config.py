"""A node's settings: a TOML file, with the command's flags on top."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydicom.datadict import tag_for_keyword

from ctsieve.core.errors import InputError
from ctsieve.exports.dicom.formats import DicomFormat
from ctsieve.node.addresses import DicomAddress, WebAddress, checked_title, parse_address
from ctsieve.patients.guidelines import guideline_named

PATIENCE_IN_QUIET_TIMES = 10


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or Path()) / path.expanduser()


def _address(text: str) -> str:
    parse_address(text)
    return text


def _guideline(name: str) -> str:
    guideline_named(name)
    return name


def _keyword(name: str) -> str:
    if tag_for_keyword(name) is None:
        raise InputError(f"{name!r} is no DICOM keyword. Give one such as StudyDescription.")
    return name


Place = Annotated[Path, AfterValidator(_beside_the_file)]
Positive = Annotated[float, Field(gt=0, le=1e6)]
Port = Annotated[int, Field(ge=0, le=65535)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TlsSettings(_Table):
    """The node's own certificate, and the authority that vouches for everyone else's."""

    certificate: Place
    key: Place
    authority: Place
    listen: bool = True


class Peer(_Table):
    """Another system. `tls` is for a DICOM address, and the passwords for a DICOMweb one."""

    address: Annotated[str, AfterValidator(_address)]
    tls: bool = False
    user: str | None = None
    password_file: Place | None = None
    token_file: Place | None = None

    @property
    def where(self) -> DicomAddress | WebAddress:
        return parse_address(self.address)

    @model_validator(mode="after")
    def _fits_its_protocol(self) -> Self:
        if (self.user is None) != (self.password_file is None):
            raise InputError("`user` and `password_file` go together.")
        if isinstance(self.where, DicomAddress) and (self.user or self.token_file):
            raise InputError("a password or a token is for a DICOMweb address.")
        if self.tls and self.address.startswith("http://"):
            raise InputError("for TLS, give an address that begins with https://.")
        return self


class Destination(Peer):
    formats: Annotated[frozenset[DicomFormat], Field(min_length=1)] = frozenset(
        {DicomFormat.SR, DicomFormat.SC}
    )
    wait_for_reader: bool = False


class ArchiveSettings(Peer):
    retrieve: Literal["move", "get"] = "move"


class PriorSettings(_Table):
    count: Annotated[int, Field(ge=0, le=20)] = 2
    years: Annotated[float, Field(gt=0, le=100)] = 5
    seconds: Positive = 120


class GuidelineRule(_Table):
    """`when` has a pattern with * and ? for each DICOM keyword. All must match, in any case."""

    name: Annotated[str, AfterValidator(_guideline)]
    when: dict[Annotated[str, AfterValidator(_keyword)], str] = {}


class NodeLimits(_Table):
    object_mib: Positive = 1024
    associations: Annotated[int, Field(ge=1, le=200)] = 10
    store_gib: Positive = 100
    free_gib: Annotated[float, Field(ge=0, le=1e6)] = 2
    keep_days: Positive | None = None
    retry_hours: Positive = 24
    reader_hours: Positive = 72


class NodeConfig(_Table):
    port: Port = 11112
    title: Annotated[str, AfterValidator(checked_title)] = "CTSIEVE"
    allow: tuple[str, ...] = ()
    bind: str | None = None
    http_port: Port | None = None
    http_bind: str = "127.0.0.1"
    quiet_seconds: Positive = 30
    patience_seconds: Positive | None = None
    model: Place | None = None
    fp_per_scan: Positive = 1
    allow_gaps: bool = False
    device: Literal["auto", "cpu", "cuda"] = "auto"
    workers: Annotated[int, Field(ge=1)] | None = None
    scheduler: str | None = None
    tls: TlsSettings | None = None
    archive: ArchiveSettings | None = None
    priors: PriorSettings = PriorSettings()
    destinations: tuple[Destination, ...] = ()
    guidelines: tuple[GuidelineRule, ...] = ()
    limits: NodeLimits = NodeLimits()

    @property
    def patience(self) -> float:
        """The seconds after its last image for which a study that seems unfinished may wait."""
        asked = self.patience_seconds or PATIENCE_IN_QUIET_TIMES * self.quiet_seconds
        return max(asked, self.quiet_seconds)

    @property
    def peers(self) -> list[Peer]:
        return [*self.destinations, *filter(None, [self.archive])]

    def audience(self, *, reviewed: bool) -> list[Destination]:
        return [each for each in self.destinations if each.wait_for_reader == reviewed]

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if len({each.address for each in self.destinations}) < len(self.destinations):
            raise InputError("two destinations have the same address. Give each once.")
        if self.tls is None and any(
            p.tls and isinstance(p.where, DicomAddress) for p in self.peers
        ):
            raise InputError("`tls = true` needs the table [tls], with the certificates.")
        return self


def load_config(file: Path | None, flags: Mapping[str, Any]) -> NodeConfig:
    """`flags` has the shape of the file. Its lists add to the file's, and its other values win."""
    values: dict[str, Any] = {}
    if file is not None:
        try:
            values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise InputError(f"{file}: is not TOML in UTF-8: {error}") from error
    for name, value in flags.items():
        given = values.get(name)
        if isinstance(value, list) and isinstance(given, list):
            values[name] = given + value
        elif isinstance(value, dict) and isinstance(given, dict):
            values[name] = given | value
        elif value is not None and value != []:
            values[name] = value
    try:
        return NodeConfig.model_validate(values, context=file and file.absolute().parent)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(part for part in first["loc"] if isinstance(part, str) and part != "[key]")
        problem = first.get("ctx", {}).get("error", f"{first['msg']}.")
        if first["type"] == "extra_forbidden":
            problem = "there is no such setting. The manual lists them."
        raise InputError(": ".join(map(str, filter(None, (file, name, problem))))) from None
