# One image for the controller, the gateway, the model server and the storage initializer.
ARG BASE=python:3.11-slim

FROM ${BASE} AS package
WORKDIR /source
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt hatchling
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir --no-deps --no-build-isolation --no-compile --no-warn-script-location --root /package . \
 && python -m compileall -q --invalidation-mode unchecked-hash -s /package -p / /package

FROM ${BASE}
# LightGBM's wheel needs the system's OpenMP.
RUN dpkg --status libgomp1 >/dev/null 2>&1 \
 || (apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*)

# An empty package stands in for ours, so that a change of code leaves this layer alone.
# ONNX Runtime's C library goes, because its Python module holds a copy.
# Bytecode is compiled here, the standard library's too, because a read-only root cannot cache it.
COPY pyproject.toml constraints.txt /tmp/source/
RUN cd /tmp/source \
 && mkdir -p src/modelyard && echo '__version__ = "0"' >src/modelyard/__init__.py && touch README.md \
 && pip install --no-cache-dir --no-compile --constraint constraints.txt '.[predictive,tracing,valkey]' \
 && pip uninstall --yes modelyard setuptools wheel pip \
 && packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))') \
 && library=$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))') \
 && find "$packages/pandas" "$packages/scipy" "$packages/sklearn" -name tests -prune -exec rm -r {} + \
 && rm "$packages"/onnxruntime/capi/libonnxruntime.so.* \
 && python -m compileall -q -j 0 --invalidation-mode unchecked-hash -x '/tests?/' "$packages" "$library" \
 && rm -r /tmp/source
COPY --from=package /package /

# Any other user works too, such as the one that OpenShift assigns.
USER 65532:65532
ENV HOME=/tmp PYTHONUNBUFFERED=1
ENTRYPOINT ["modelyard"]
