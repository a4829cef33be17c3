# The vendor's image has NEURD's tools and helpers, but not NEURD.
ARG NEURD_BASE=celiib/neurd:v2

FROM ${NEURD_BASE} AS vendor
ARG NEURD_BASE
LABEL base=${NEURD_BASE}
# Only what the image lacks. NEURD's own requirements would let pip replace the lab's fork of dotmotif.
# datajoint 0.14.1 would pull networkx down to 2.6.3, which cannot draw with the image's matplotlib.
RUN python3 -m pip install --no-cache-dir datajoint==0.14.3 networkx==3.1 python-dotenv==1.0.1 trimesh==3.22.3
ENV PYTHONPATH=/NEURD:${PYTHONPATH}

# Later commits call helpers that the image's pinned packages lack.
FROM vendor AS pinned
ARG COMMIT=9d1a450f08ee8032da8e894f3c28ac9f19ee1dcf
LABEL neurd=${COMMIT}
ADD https://github.com/reimerlab/NEURD/archive/${COMMIT}.tar.gz /neurd.tar.gz
RUN mkdir /NEURD && tar -xzf /neurd.tar.gz -C /NEURD --strip-components=1

FROM vendor AS checkout
LABEL neurd="the user's checkout"
COPY . /NEURD
RUN chmod -R a+rX /NEURD
