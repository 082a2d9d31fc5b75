"""An S3 server from conda-forge: MinIO where it is built, which is on x86-64, and otherwise SeaweedFS."""

import secrets

from minio import Minio

from devtools.services.fetch import conda_program
from devtools.services.process import answers
from devtools.services.service import Service, unique_name


class S3(Service):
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


def s3_server() -> S3:
    return MinIO()
