"""Where other systems are, and which of them may call."""

from __future__ import annotations

import re
import socket
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from ctsieve.core.errors import InputError

ANY_TITLE = "*"
_TITLE = re.compile(r"[ -\[\]-~]{1,16}")  # PS3.5 6.2: ASCII without the backslash
_PEER = re.compile(r"(?P<title>.+)@(?P<host>[\w.-]+|\[[\w:.]+\]):(?P<port>\d{1,5})")


@dataclass(frozen=True)
class DicomAddress:
    title: str
    host: str
    port: int


@dataclass(frozen=True)
class WebAddress:
    """The root of a DICOMweb service."""

    url: str


def checked_title(title: str) -> str:
    if not (_TITLE.fullmatch(title) and title.strip()):
        raise InputError(
            f"{title!r} is no AE title. Give 1 to 16 ASCII characters, without a backslash."
        )
    return title.strip()


def parse_address(text: str) -> DicomAddress | WebAddress:
    if text.startswith(("http://", "https://")):
        parts = urlsplit(text)
        if "@" in parts.netloc or parts.query:  # the address is logged, so it is not repeated here
            raise InputError(
                "a DICOMweb address may hold no password and no query. Give `user` and "
                "`password_file`, or `token_file`, in the configuration."
            )
        if parts.hostname and parts.port != 0:
            return WebAddress(text.rstrip("/"))
    elif (found := _PEER.fullmatch(text)) and 0 < int(found["port"]) < 1 << 16:
        host = found["host"].strip("[]")
        return DicomAddress(checked_title(found["title"]), host, int(found["port"]))
    raise InputError(
        f"{text!r} is no address. Give TITLE@HOST:PORT, or a DICOMweb address that begins with "
        "http:// or https://."
    )


@dataclass(frozen=True)
class Caller:
    """Who may call: an AE title, or any, from some addresses."""

    title: str
    networks: tuple[IPv4Network | IPv6Network, ...]

    @staticmethod
    def parse(text: str) -> Caller:
        """From TITLE@HOST, where the host is an address, a network or a name to look up now."""
        title, _, host = text.rpartition("@")
        if not (title and host):
            raise InputError(f"--allow {text}: give TITLE@HOST, or *@HOST for any title.")
        try:
            networks = [ip_network(host.strip("[]"), strict=False)]
        except ValueError:
            networks = [ip_network(address) for address in addresses_of(host)]
        return Caller(checked_title(title), tuple(networks))

    @property
    def is_local(self) -> bool:
        return all(network.is_loopback for network in self.networks)

    def is_at(self, host: str) -> bool:
        address = ip_address(host)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return any(address in network for network in self.networks)

    def is_named(self, title: str) -> bool:
        return self.title in (ANY_TITLE, title.strip())


def addresses_of(host: str) -> list[str]:
    try:
        return sorted({str(found[4][0]) for found in socket.getaddrinfo(host, None)})
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"the host {host!r} cannot be found. Give its name or its address, without a port."
        ) from error
