# The code interpreter with R and Java too. Build it with: spacectl template build code-interpreter-v1 --stock r-and-java
FROM template://code-runtime
USER root
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    r-base-core r-cran-jsonlite fonts-dejavu-core default-jdk-headless && apt-get clean
RUN javac /usr/lib/python3/dist-packages/space_interpreter/java/Kernel.java
USER user
