BIN := .venv/bin
# DOTA's labels, where present, add real tiles to the benchmark.
DOTA ?= $(wildcard ../shared/data/dota/train/labelTxt)
# Real images and detections, where present, for the benchmarks and the GPU check.
DATA ?= $(wildcard ../shared/data)
READY := .venv/.ready

.PHONY: env ops demo test lint benchmark gpu-check

env: $(READY)

$(READY): .python-version pyproject.toml tools/sync_env.sh
	@tools/sync_env.sh
	@touch $@

ops: env
	@tools/sync_env.sh --quiet --group ops
	$(BIN)/python tools/build_ops.py
	$(BIN)/mmsiou doctor

demo: env
	$(BIN)/mmsiou demo

# One thread for each worker: more would oversubscribe the cores.
test: env
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The peers use mmcv's compiled ops.
benchmark: ops
	@tools/sync_env.sh --quiet --group benchmark
	$(BIN)/python tools/benchmark.py $(if $(DOTA),--dota "$(DOTA)") $(if $(DATA),--data "$(DATA)") \
		$(if $(ONLY),--only $(ONLY)) $(if $(DEVICE),--device $(DEVICE)) $(if $(TRAINED),--trained $(TRAINED))

gpu-check: ops
	$(BIN)/python tools/gpu_check.py $(or $(HRSC),$(DATA)/hrsc) $(if $(ONLY),--only $(ONLY)) \
		$(if $(DEVICE),--device $(DEVICE)) $(if $(WEIGHTS),--weights "$(WEIGHTS)")
