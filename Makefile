# A thin front over scripts/. docs/development.md describes the targets and variables.

# CMD is a shell script: hand it on as it was typed.
override SHELL_SCRIPT := $(value CMD)
unexport CMD
export SHELL_SCRIPT

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all image oci dist run vm stop destroy shell journal lint format check test test-unit test-sql test-system \
	test-rack test-kubernetes test-appliance test-containment bench fuzz clean clean-cache

all:
	@scripts/build

image: all
	@scripts/image

oci: all
	@scripts/oci

dist: all
	@scripts/dist

run: all
	@scripts/run container

vm: all
	@scripts/run vm

stop destroy journal:
	@scripts/node/$@

shell:
	@scripts/node/shell "$$SHELL_SCRIPT"

check: test-unit test-sql

test: lint check test-system test-rack

lint format test-unit fuzz:
	@scripts/$@

test-sql:
	@scripts/test-sql $(PYTEST_ARGS)

test-system: all
	@scripts/test-system container $(PYTEST_ARGS)

test-rack: all
	@scripts/test-system container --override-ini=testpaths=tests/rack $(PYTEST_ARGS)

test-kubernetes: all
	@scripts/test-kubernetes $(PYTEST_ARGS)

test-appliance: all
	@scripts/test-system vm $(PYTEST_ARGS)

test-containment: all
	@scripts/test-containment $(PYTEST_ARGS)

bench: all
	@scripts/in-tools python3 -m tests.bench $(BENCH_ARGS)

clean:
	rm -rf build

clean-cache:
	@scripts/clean-cache
