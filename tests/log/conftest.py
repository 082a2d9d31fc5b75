from contextlib import ExitStack, closing

import pytest

from kappadex.log.factory import open_log, open_store
from kappadex.schema.settings import Settings


@pytest.fixture
def opened(tmp_path):
    """Opens (log, store) with the given sections of the configuration."""
    with ExitStack() as stack:

        def open_both(new_epoch=False, **sections):
            settings = Settings.model_validate(sections, context={"folder": tmp_path})
            store = open_store(settings)
            return stack.enter_context(closing(open_log(settings, store, new_epoch=new_epoch))), store

        yield open_both


@pytest.fixture(params=["sqlite", "kafka"])
def log_url(request):
    if request.param == "kafka":
        return request.getfixturevalue("kafka").new_topic_url()
    return "sqlite:///logs/log.db"
