from ubuntu:24.04 as Checked
run --network=none --mount=type=tmpfs,target=/scratch touch /scratch/gone && ! wget -T 2 -q -O /got http://good.test/
run wget -q -O /fetched http://good.test/
