"""An archive and a destination that speak DICOMweb."""

from __future__ import annotations

import io
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

import requests
from dicomweb_client import DICOMwebClient
from pydicom import dcmread, dcmwrite
from pydicom.dataset import Dataset

from ctsieve.core.errors import InputError
from ctsieve.io.sources.limits import MIB
from ctsieve.node.config import Destination, NodeConfig, Peer
from ctsieve.node.deliveries import Delivery, DeliveryState, Receipt, receipt_for
from ctsieve.node.dimse import ANSWER_SECONDS, CONNECT_SECONDS
from ctsieve.node.faults import PeerError
from ctsieve.node.intake import Intake, Sender

AS_STORED = (("application/dicom", "*"),)
# The object is at fault. With any other status it is the server, or how it was addressed.
REFUSALS = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.CONFLICT,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
)


def secret_in(path: Path) -> str:
    """It is read at each use, so that another program can renew a token."""
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as a password or a token.") from error


@contextmanager
def _client(
    peer: Peer, config: NodeConfig, seconds: float, responses: list[requests.Response] | None = None
) -> Iterator[DICOMwebClient]:
    """The messages of requests hold the URL, and with it the patient's id, so none is kept."""
    with requests.Session() as session:
        # Patients' data goes to the address that was given, and never by a proxy or a redirect.
        session.trust_env, session.max_redirects = False, 0
        session.headers["Accept"] = "application/dicom+json"
        if responses is not None:
            session.hooks["response"].append(lambda response, **_: responses.append(response))
        if peer.user and peer.password_file:
            session.auth = peer.user, secret_in(peer.password_file)
        if peer.token_file:
            session.headers["Authorization"] = f"Bearer {secret_in(peer.token_file)}"
        if peer.tls and (tls := config.tls):
            session.verify, session.cert = str(tls.authority), (str(tls.certificate), str(tls.key))
        timeout = min(CONNECT_SECONDS, seconds), seconds
        client = DICOMwebClient(peer.address.rstrip("/"), session, timeout=timeout)
        client.set_http_retry_params(retry=False)
        try:
            yield client
        except requests.HTTPError as error:
            assert error.response is not None
            raise PeerError(f"it answered with HTTP {error.response.status_code}") from None
        except requests.exceptions.SSLError:
            raise PeerError("TLS failed, so check the certificates") from None
        except requests.TooManyRedirects:
            raise PeerError("it redirects to another address") from None
        except (requests.ConnectionError, requests.Timeout):
            raise PeerError("it cannot be reached") from None
        except (requests.RequestException, ValueError):
            raise PeerError("its answer is not DICOMweb, or is cut short") from None


class WebArchive:
    def __init__(self, settings: Peer, config: NodeConfig, intake: Intake) -> None:
        self._settings, self._config, self._intake = settings, config, intake

    def find(self, level: str, keys: Mapping[str, str], deadline: float) -> list[Dataset]:
        filters = {name: value for name, value in keys.items() if value}
        fields = [name for name in keys if name not in filters]
        with _client(self._settings, self._config, _left(deadline)) as client:
            if level == "STUDY":
                found = client.search_for_studies(fields=fields, search_filters=filters)
            else:
                study_uid = filters.pop("StudyInstanceUID")
                found = client.search_for_series(study_uid, fields=fields, search_filters=filters)
            return [Dataset.from_json(each) for each in found]

    def retrieve(self, study_uid: str, series_uid: str, deadline: float) -> int | None:
        count = 0
        with _client(self._settings, self._config, _left(deadline)) as client:
            for image in client.iter_series(study_uid, series_uid, media_types=AS_STORED):
                _left(deadline)
                dcmwrite(encoded := io.BytesIO(), image)
                if encoded.tell() > self._config.limits.object_mib * MIB:
                    raise PeerError("it sent an object past the limit of size")
                if self._intake.take(encoded.getvalue(), Sender(is_fetch=True)).fate.status:
                    raise PeerError(
                        "it sent an image that is damaged, or for which there is no room"
                    )
                count += 1
        return count


def _left(deadline: float) -> float:
    if (seconds := deadline - time.time()) <= 0:
        raise PeerError("it did not answer in time")
    return seconds


class WebDestination:
    def __init__(self, settings: Destination, config: NodeConfig) -> None:
        self._settings, self._config = settings, config

    def send(self, deliveries: Sequence[Delivery]) -> Generator[tuple[Delivery, Receipt]]:
        """One request for each object, so that each has a status of its own."""
        responses: list[requests.Response] = []
        with _client(self._settings, self._config, ANSWER_SECONDS, responses) as client:
            for delivery in deliveries:
                with suppress(requests.HTTPError):
                    client.store_instances([dcmread(delivery.path)])
                yield delivery, _receipt(responses.pop())


def _receipt(response: requests.Response) -> Receipt:
    """The client takes HTTP 202 for success, and drops an answer whose type names a charset."""
    code, answer = response.status_code, Dataset()
    with suppress(ValueError, TypeError, AttributeError, KeyError):
        answer = Dataset.from_json(response.json())
    for failure in (*answer.get("FailedSOPSequence", ()), *answer.get("OtherFailuresSequence", ())):
        return receipt_for(failure.get("FailureReason") or 0xC000)
    if not response.ok:
        state = DeliveryState.FAILED if code in REFUSALS else DeliveryState.WAITING
        return Receipt(state, f"it answered with HTTP {code}")
    if answer.get("ReferencedSOPSequence") or (code == HTTPStatus.OK and not response.content):
        return Receipt(DeliveryState.SENT)
    # A login page also answers with 200.
    return Receipt(DeliveryState.WAITING, "its answer does not say that the object is stored")
