FROM python:3.12-slim AS build
RUN python -m venv /opt/kappadex
WORKDIR /source
COPY pyproject.toml requirements.txt README.md LICENSE ./
COPY kappadex kappadex
# As constraints, the pins choose versions without bringing in the development tools.
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/kappadex/bin/pip install --constraint requirements.txt ".[postgres]"

FROM python:3.12-slim
COPY --from=build /opt/kappadex /opt/kappadex
RUN useradd --uid 10001 --create-home --home-dir /var/lib/kappadex kappadex
ENV PATH=/opt/kappadex/bin:$PATH
USER 10001
# Every command finds the kappadex.toml that is mounted here. Models are cached in the home folder.
WORKDIR /etc/kappadex
VOLUME /var/lib/kappadex
EXPOSE 8420
ENTRYPOINT ["kappadex"]
CMD ["run"]
