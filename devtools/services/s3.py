"""An S3 server: MinIO where conda-forge builds it, which is on x86-64, and otherwise S3Proxy."""

import platform
import secrets

from minio import Minio

from devtools.services.fetch import conda_program
from devtools.services.java import java_command, write_properties
from devtools.services.process import answers
from devtools.services.service import Service, unique_name


class S3(Service):
    versioning = True  # whether its buckets can keep versions

    def __init__(self) -> None:
        super().__init__()
        self.endpoint = f"http://{self.address}"
        self.access_key = secrets.token_hex(10)
        self.secret_key = secrets.token_hex(20)
        self.environment = {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_ENDPOINT_URL": self.endpoint,
        }

    def client(self) -> Minio:
        return Minio(self.address, self.access_key, self.secret_key, secure=False, region="us-east-1")

    def new_bucket_url(self) -> str:
        """A prefix in a new, empty bucket."""
        name = unique_name()
        self.client().make_bucket(name)
        return f"s3://{name}/kappadex"


class MinIO(S3):
    title = "MinIO"

    def prepare(self) -> list[str]:
        self.server_environment = {
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_BROWSER": "off",  # the console would listen on every interface
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        minio = conda_program("minio-server", "minio")
        return [minio, "server", "--address", self.address, "--certs-dir", "certs", "data"]

    def is_ready(self) -> bool:
        return answers(f"{self.endpoint}/minio/health/cluster")


class S3Proxy(S3):
    title = "S3Proxy 4.1.0"
    versioning = False

    def prepare(self) -> list[str]:
        (self.folder / "data").mkdir()
        properties = {
            "s3proxy.endpoint": self.endpoint,
            "s3proxy.authorization": "aws-v2-or-v4",
            "s3proxy.identity": self.access_key,
            "s3proxy.credential": self.secret_key,
            "jclouds.provider": "filesystem-nio2",
            "jclouds.filesystem.basedir": self.folder / "data",
        }
        file = write_properties(self.folder / "server.properties", properties)
        # Left to itself, Maven picks older annotations than S3Proxy's Jackson needs.
        annotations = "com.fasterxml.jackson.core:jackson-annotations:2.22"
        java = java_command("s3proxy", "org.gaul:s3proxy:4.1.0", annotations)
        # S3Proxy sends standard error to its log, so the log must not go to standard error.
        log_file = "-Dorg.slf4j.simpleLogger.logFile=System.out"
        return [*java, log_file, "org.gaul.s3proxy.Main", "--properties", file]

    def is_ready(self) -> bool:
        return answers(f"{self.endpoint}/healthz")


def s3_server() -> S3:
    return MinIO() if platform.machine() == "x86_64" else S3Proxy()
