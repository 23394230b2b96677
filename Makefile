# The short way in: each target first installs what is missing. docs/install.md has the rest.

# Set these on the command line. The environment is no source: conda sets BUILD and PREFIX itself.
BUILD = build
PREFIX = /usr/local
CMAKE_FLAGS =
MODEL = HuggingFaceTB/SmolLM2-135M-Instruct
PROMPT = What is the capital of France, and what is it known for?
# A compile that includes MLIR needs up to 1.5 GB.
JOBS ?= $(shell awk -v cores=$$(nproc) '/^MemTotal/ { n = int($$2 / 1500000); print (n < 1 ? 1 : n < cores ? n : cores) }' /proc/meminfo)

SHELL := bash
TOOLS := . "$(BUILD)/environment" &&
# Through the environment, so that quotes and dollar signs in them stay text.
run: export MLXCEL_MODEL := $(value MODEL)
run: export MLXCEL_PROMPT := $(value PROMPT)
unexport MODEL PROMPT

.PHONY: build run test install package wheel lint clean

build: $(BUILD)/environment
	@$(TOOLS) cmake --build "$(BUILD)" -j $(JOBS) --target programs >&2

run: build
	@"$(BUILD)/bin/mlxcel-run" -m "$$MLXCEL_MODEL" -p "$$MLXCEL_PROMPT" -n 200

test: build
	$(TOOLS) cmake --build "$(BUILD)" -j $(JOBS)
	$(TOOLS) ctest --test-dir "$(BUILD)" -j $(JOBS) --output-on-failure --no-tests=error

install: build
	$(TOOLS) cmake --install "$(BUILD)" --prefix "$(PREFIX)" --strip

package: build
	@! grep -qx conda "$(BUILD)/route" || { echo "error: a package cannot depend on conda-forge's libraries, which this build uses. Use make install." >&2; exit 1; }
	tools/setup/apt-install dpkg-dev file
	$(TOOLS) cmake --build "$(BUILD)" -j $(JOBS) --target package

wheel: build
	rm -rf "$(BUILD)/dist"
	$(TOOLS) python3 -m venv "$(BUILD)/wheel-venv"
	MLXCEL_BUILD="$(BUILD)" "$(BUILD)/wheel-venv/bin/pip" wheel . --no-deps --wheel-dir "$(BUILD)/dist"

lint: build
	tools/setup/lint "$(BUILD)" $(JOBS)

clean:
	rm -rf "$(BUILD)"

$(BUILD)/environment: tools/setup/configure tools/setup/debian.txt tools/setup/conda.txt
	@tools/setup/configure "$(BUILD)" $(CMAKE_FLAGS)

# Asking for other flags or packages configures again.
ifneq ($(CMAKE_FLAGS)$(MLXCEL_PACKAGES),)
.PHONY: $(BUILD)/environment
endif
