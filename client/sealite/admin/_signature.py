"""An owner's signature, by the key of their certificate."""

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from sealite._pem import read_pem
from sealite.errors import ConfigurationError
from sealite.profile import Identity


def sign(identity: Identity, message: bytes) -> tuple[bytes, bytes]:
    """Returns the key's SubjectPublicKeyInfo, and the signature."""
    key = serialization.load_pem_private_key(read_pem(identity.key, "key"), None)
    if isinstance(key, ec.EllipticCurvePrivateKey):
        signature = key.sign(message, ec.ECDSA(hashes.SHA256()))
    elif isinstance(key, rsa.RSAPrivateKey):
        signature = key.sign(message, padding.PKCS1v15(), hashes.SHA256())
    else:
        raise ConfigurationError(f"{identity.key} must be an elliptic-curve or an RSA key")
    key_info = key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return key_info, signature
