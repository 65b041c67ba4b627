FROM ubuntu:24.04
SHELL ["/bin/sh", "-e", "-u", "-x", "-c"]
ARG CONDA_DIR=/opt/conda
ENV PATH=${CONDA_DIR}/bin:${PATH}
ADD archive.tar.gz ${CONDA_DIR}/
RUN conda env create; conda clean --all
