# Serves MCP over HTTP beside a Jesse container. docs/install.md shows how to share the project's volume.
FROM python:3.12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY . /source
RUN python -m venv /opt/jesse-mcp && /opt/jesse-mcp/bin/pip install -c /source/constraints.txt /source

FROM python:3.12-slim
COPY --from=build /opt/jesse-mcp /opt/jesse-mcp
ENV PATH=/opt/jesse-mcp/bin:$PATH JESSE_PROJECT_PATH=/project NUMBA_CACHE_DIR=/project/.jesse-mcp/kernels
VOLUME /project
EXPOSE 3100
# It refuses to start until JESSE_MCP_HTTP__TOKEN is set.
CMD ["jesse-mcp", "serve", "--transport", "http", "--host", "0.0.0.0"]
