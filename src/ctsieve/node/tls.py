"""TLS in which both ends show a certificate of one authority."""

import ssl

from ctsieve.core.errors import InputError
from ctsieve.node.config import TlsSettings


def tls_context(settings: TlsSettings, *, is_server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_2, ssl.CERT_REQUIRED
    try:
        context.load_verify_locations(settings.authority)
        context.load_cert_chain(settings.certificate, settings.key, password="")
    except OSError as error:
        raise InputError(
            f"[tls]: {settings.certificate}, {settings.key} or {settings.authority} cannot be "
            f"used: {error.strerror}. Give PEM files, and a key without a password."
        ) from error
    return context
