import warnings

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from kappadex.api.app import make_app
from kappadex.service.operations import OPERATIONS

REPLAYING = {operation.path for operation in OPERATIONS.values() if operation.needs == "flows"}
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


def test_the_application_loads_without_a_warning(service):
    with warnings.catch_warnings(action="error"):
        assert "/v1/search" in make_app(service.driver.index, []).openapi()["paths"]


def test_generated_requests_get_documented_answers_and_no_server_error(service):
    service.admin.wait(service.admin.put("0", "0", "something to find").token)
    description = service.http.get("/openapi.json").json()
    schema = schemathesis.openapi.from_dict(description)
    schema.config.update(base_url=service.url)
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == sum(map(len, description["paths"].values()))
    for operation in operations:
        modes = [GenerationMode.POSITIVE]
        if operation.body or operation.query:
            modes.append(GenerationMode.NEGATIVE)
        for mode in modes:

            @settings(
                max_examples=2 if operation.path in REPLAYING else 8,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(case=operation.as_strategy(generation_mode=mode))
            def call(case):
                if isinstance(case.body, dict) and operation.path in ("/v1/wait", "/v1/feed"):  # noqa: B023
                    case.body["wait_seconds"] = 0
                case.call_and_validate(
                    headers={"Authorization": f"Bearer {service.admin_key}"}, checks=CHECKS
                )

            call()
