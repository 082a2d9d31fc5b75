"""What can be checked of the Compose set-up without a Docker engine."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from devtools.services import kafka
from kappadex.schema.settings import load_settings

ROOT = Path(__file__).parents[2]
FILES = [ROOT / "docker-compose.yml", ROOT / "deploy/open-ports.yml"]
COMPOSE, OPEN_PORTS = (yaml.safe_load(file.read_text()) for file in FILES)
SERVICES = COMPOSE["services"]


def check_schema(*files):
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", *files]
    return subprocess.run(command, capture_output=True, text=True)


def test_follows_the_compose_schema(tmp_path):
    checked = check_schema(*FILES)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    mistyped = tmp_path / "mistyped.yml"
    mistyped.write_text(FILES[0].read_text().replace("healthcheck:", "health_check:"))
    assert "health_check" in check_schema(mistyped).stdout


def test_ports_are_on_loopback():
    services = [*SERVICES.values(), *OPEN_PORTS["services"].values()]
    ports = [port for service in services for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    assert not any("network_mode" in service for service in services)


def test_services_without_authentication_have_no_port():
    published = {name for name, service in SERVICES.items() if "ports" in service}
    assert published == {"kappadex", "minio", "postgres"}


def test_no_secret_has_a_built_in_value():
    secrets = [
        value
        for service in SERVICES.values()
        for name, value in service["environment"].items()
        if re.search("PASSWORD|SECRET|KEY|ROOT_USER", name) and value is not None
    ]
    assert len(secrets) >= 7
    assert [value for value in secrets if not re.fullmatch(r"\$\{\w+:\?.+\}", value)] == []


def test_write_env_gives_every_required_secret_once(tmp_path):
    script = shutil.copytree(ROOT / "deploy", tmp_path / "deploy") / "write-env.sh"
    subprocess.run([script], check=True)
    file = tmp_path / ".env"
    text = file.read_text()
    secrets = dict(line.split("=") for line in text.splitlines())
    assert set(secrets) == set(re.findall(r"\$\{(\w+):\?", FILES[0].read_text()))
    assert len({value for value in secrets.values() if re.fullmatch("[0-9a-f]{40}", value)}) == len(secrets)
    assert file.stat().st_mode & 0o777 == 0o600

    assert subprocess.run([script]).returncode == 1
    assert file.read_text() == text


@pytest.mark.parametrize("name", ["kappadex", "kafka", "minio", "postgres", "chroma"])
def test_service_has_a_health_check_and_a_volume(name):
    assert SERVICES[name]["healthcheck"]["test"]
    assert name in COMPOSE["volumes"]
    assert SERVICES[name]["volumes"][0].startswith(f"{name}:/")


def test_the_settings_fit_the_services():
    settings = load_settings(ROOT / "deploy/kappadex.toml")
    service = SERVICES["kappadex"]
    urls = [settings.log.url, settings.store.endpoint, settings.catalog.url, settings.vectors.url]
    assert {urlsplit(url).hostname for url in urls} == set(service["depends_on"])
    advertised = SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"INTERNAL://{urlsplit(settings.log.url).netloc}," in advertised
    catalog, postgres = urlsplit(settings.catalog.url), SERVICES["postgres"]["environment"]
    assert (catalog.username, catalog.path[1:]) == (postgres["POSTGRES_USER"], postgres["POSTGRES_DB"])
    assert service["ports"][0].endswith(f":{settings.api.port}")
    assert settings.data_dir.is_relative_to(service["volumes"][0].split(":")[1])
    assert str(settings.sources["docs"].path) == service["volumes"][2]["target"]


def test_the_images_are_the_versions_that_tests_run_on():
    chroma = re.search(r"^chromadb==(.+)", (ROOT / "requirements.txt").read_text(), re.MULTILINE)[1]
    assert SERVICES["chroma"]["image"].endswith(f":{chroma}")
    assert SERVICES["kafka"]["image"].endswith(f":{kafka.VERSION}")
