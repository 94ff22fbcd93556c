"""Servers that demand TLS, a login and permissions."""

from pathlib import Path

import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives import serialization

from scripts.servers.kafka import Kafka
from scripts.servers.mysql import MySQL
from scripts.servers.process import HOST, free_port
from tests.support.waiting import wait_until

PASSWORD = "kafka-pässword-7351"
PLAIN_PASSWORD = "plain-password-7351"
_SECURITY = "org.apache.kafka.common.security"

# The broker's built-in validator takes unsigned tokens.
TOKEN_MODULE = """
import base64, json, time

def part(fields):
    return base64.urlsafe_b64encode(json.dumps(fields).encode()).decode().rstrip("=")

def token(life=600):
    with open("issued", "a") as issued:
        issued.write(".")
    expiry = time.time() + life
    return part({"alg": "none"}) + "." + part({"sub": "everywhere", "exp": expiry}) + ".", expiry

def short_token():
    text, expiry = token(6)
    return text, int(expiry * 1000)

def broken():
    raise OSError("the issuer is down")
"""


class Certificates:
    """The servers' certificate lists 127.0.0.1, and not localhost."""

    def __init__(self, directory: Path):
        self._directory = directory
        authority, stranger = trustme.CA(), trustme.CA()
        self.ca = self._save("ca", authority.cert_pem)
        self.other_ca = self._save("other-ca", stranger.cert_pem)
        self.server = self._save("server", authority.issue_cert(HOST).private_key_and_cert_chain_pem)
        client = authority.issue_cert("client.invalid", common_name="everywhere")
        self.cert = self._save("cert", client.cert_chain_pems[0])
        self.key = self._save("key", client.private_key_pem)
        forged = stranger.issue_cert("client.invalid", common_name="everywhere")
        self.forged = self._save("forged", forged.private_key_and_cert_chain_pem)

    def _save(self, name, blob):
        path = self._directory / f"{name}.pem"
        blob.write_to_path(path)
        return str(path)


def secure_mysql(directory, certificates):
    options = {"ssl_ca": certificates.ca, "ssl_cert": certificates.server, "ssl_key": certificates.server}
    return MySQL(directory, options=options | {"require_secure_transport": "ON"})


class SecureKafka(Kafka):
    """The plain listener's anonymous user is the administrator. The user "everywhere" may do anything."""

    def __init__(self, directory, certificates):
        # Java reads only PKCS #8 keys.
        pem = Path(certificates.server).read_bytes()
        key = serialization.load_pem_private_key(pem, None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        keystore = directory / "keystore.pem"
        keystore.write_bytes(key + pem[pem.index(b"-----BEGIN CERTIFICATE") :])
        scram = f"{_SECURITY}.scram.ScramLoginModule required;"
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:everywhere",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificates.ca,
            "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/,DEFAULT",
            "listener.name.mutual.ssl.client.auth": "required",
            "connections.max.reauth.ms": 3_600_000,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.login.plain.sasl.jaas.config": (
                f'{_SECURITY}.plain.PlainLoginModule required user_everywhere="{PLAIN_PASSWORD}";'
            ),
            "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.login.oauthbearer.sasl.jaas.config": (
                f"{_SECURITY}.oauthbearer.OAuthBearerLoginModule required"
                ' unsecuredLoginStringClaim_sub="broker";'
            ),
        }
        self.nowhere = f"{HOST}:{free_port()}"
        super().__init__(
            directory,
            properties=properties,
            listeners={"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "ASTRAY": "PLAINTEXT"},
            advertised={"ASTRAY": self.nowhere},
        )

    def add_user(self, user, mechanism="SCRAM_SHA_512"):
        admin = AdminClient({"bootstrap.servers": self.bootstrap})
        credential = ScramCredentialInfo(ScramMechanism[mechanism], 4096)
        change = UserScramCredentialUpsertion(user, credential, PASSWORD.encode())
        admin.alter_user_scram_credentials([change])[user].result()

        def known():
            answer = admin.describe_user_scram_credentials([user])[user]
            infos = [] if answer.exception() else answer.result().scram_credential_infos
            return credential.mechanism in [info.mechanism for info in infos]

        wait_until(known, "the broker to know the user")

    def allow(self, user, acls):
        """Each ACL is a resource type, a name or a prefix that ends in *, and an operation."""
        admin = AdminClient({"bootstrap.servers": self.bootstrap})
        rows = [
            (
                _member(ResourceType, kind),
                name.removesuffix("*"),
                ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                _member(AclOperation, operation),
                AclPermissionType.ALLOW,
            )
            for kind, name, operation in acls
        ]
        for answer in admin.create_acls([AclBinding(*row) for row in set(rows)]).values():
            answer.result()
        for row in rows:
            wait_until(lambda row=row: admin.describe_acls(AclBindingFilter(*row)).result(), "the ACL")


def _member(enumeration, spelling):
    return {each.name.replace("_", ""): each for each in enumeration}[spelling.upper().replace("-", "")]
