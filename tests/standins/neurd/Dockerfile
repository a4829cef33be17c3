# Stands in for celiib/neurd:v2: real Python 3.8, and make-believe native tools.
FROM debian:bookworm-slim
COPY python /opt/python
COPY tools /opt/tools
ENV PATH=/opt/python/bin:/opt/tools:$PATH PYTHONPATH=/opt/tools
ENTRYPOINT ["false"]
