PYTHON ?= python3
BIN := .venv/bin
BIOME := npx --yes @biomejs/biome@2.6.11
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

# The peers and runtimes are installed without bytecode. Unless their first import may write it,
# every process that a test starts compiles them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-all test-gpu lint

install: .venv/worker.stamp

demo: .venv/worker.stamp
	@$(BIN)/quantfront demo

test: .venv/dev.stamp
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

# In the order of the files, the longest test starts early and not last.
test-all: test .venv/peers.stamp .venv/runtimes.stamp .venv/harnesses.stamp
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m slow

# The time limits keep the whole within eight minutes, even if something hangs.
test-gpu: export HF_HUB_OFFLINE = 1
test-gpu: .venv/dev.stamp
	@$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' || \
		{ echo "make test-gpu needs a CUDA device that torch can use, and found none."; exit 1; }
	timeout --foreground --verbose 190 $(BIN)/pytest -m gpu
	timeout --foreground --verbose 280 $(BIN)/python -m benchmarks.gptq_blocks

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci frontend/static

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Quantfront needs Python 3.11 or later. Try: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/worker.stamp: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Quantfront, PyTorch and ModelOpt into .venv. This takes a few minutes."
	@$(INSTALL) -e '.[worker,team]'
	@touch $@

.venv/dev.stamp: .venv/worker.stamp
	@echo "Installing the test tools."
	@$(INSTALL) -e '.[worker,team,mlflow,dev]'
	@touch $@

# MLflow's server and the launcher need versions that conflict with ours, so they live apart.
.venv/peers.stamp: Makefile | $(BIN)/python
	@echo "Installing MLflow and NeMo Evaluator Launcher, which tests run against."
	@$(PYTHON) -m venv .venv/peers
	@.venv/peers/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		mlflow==3.18.2 nemo-evaluator-launcher==0.2.6
	@touch $@

# Inspect needs an older fsspec than ours. NeMo Evaluator 0.3 asks for Python 3.12, but what the
# tests use of it also runs on 3.11, and needs few packages that Inspect does not bring.
HARNESSES_PIP := .venv/harnesses/bin/python -m pip install --quiet --disable-pip-version-check \
	--no-compile

.venv/harnesses.stamp: Makefile | $(BIN)/python
	@echo "Installing Inspect AI and NeMo Evaluator, which tests run against."
	@$(PYTHON) -m venv --clear .venv/harnesses
	@$(HARNESSES_PIP) inspect-ai==0.3.299 openai==3.76.1 jinja2 scipy
	@$(HARNESSES_PIP) --no-deps --ignore-requires-python nemo-evaluator==0.3.0
	@touch $@

# The tests build models with vLLM's and SGLang's own Python code. Their compiled parts are never
# run, so the Linux wheels serve on any machine. This environment borrows torch from the main one.
RUNTIMES_PIP := .venv/runtimes/bin/python -m pip install --quiet --disable-pip-version-check \
	--no-compile --no-deps
RUNTIMES_IMPORT := blake3==1.0.12 cbor2==6.3.0 einops==0.8.2 meteorjson==3.13.0 \
	msgspec==0.23.0 pybase64==1.5.4 pyzmq==27.3.0
PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

.venv/runtimes.stamp: Makefile | $(BIN)/python
	@echo "Installing vLLM and SGLang, without their GPU dependencies, which tests run against."
	@$(PYTHON) -m venv --clear .venv/runtimes
	@$(RUNTIMES_PIP) $(RUNTIMES_IMPORT)
	@$(RUNTIMES_PIP) --target "$$(.venv/runtimes/bin/python $(PACKAGES))" --python-version 3.11 \
		--platform manylinux_2_28_x86_64 --platform manylinux_2_34_x86_64 \
		vllm==0.36.0 sglang==1.0.1
	@$(BIN)/python $(PACKAGES) > "$$(.venv/runtimes/bin/python $(PACKAGES))/main.pth"
	@touch $@
