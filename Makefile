# Works with GNU Make 3.81. scripts/stage runs each stage in its container or in .venv.

RUNNER ?= auto
export RUNNER NETWORK STUDY OUT SOLVERS TASKS DATASETS PROMPTS WORKERS CLUSTER PORT CONTROL REVIEWER SEGMENT
export BUDGET_USD DETAILS FULL ALL_ITEMS REQUIRE_ALL MODEL BASE_URL ANSWERS SET ITEM MISTAKES SOLVER LIMIT ADD NOTE

ifndef CONNECTOMEBENCH_RUN
export CONNECTOMEBENCH_RUN := $(shell date -u +%Y%m%dT%H%M%SZ)
endif

BIN := .venv/bin
STAGE := @scripts/stage
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: $(shell sed -n 's/^\([a-z][a-z-]*\):.*/\1/p' Makefile)

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' Makefile
	@echo
	@echo '  STUDY=name-or-file  OUT=dir  RUNNER=auto|docker|local  NETWORK=host'
	@echo '  SOLVERS=a,b  TASKS=a,b  DATASETS=a,b  PROMPTS=a,b  WORKERS=n  CLUSTER=address'
	@echo '  BUDGET_USD=n  FULL=1  ALL_ITEMS=1  REQUIRE_ALL=1  DETAILS=1'

# scripts/stage asks Python for the steps to each of these.

reproduce: ## Run every stage; with no STUDY, check the paper's claims as far as this machine can
score: ## Score MODEL=name, perhaps at BASE_URL=address; or ANSWERS=file
dataset: ## Write the items as Parquet files, with splits for training
show: ## Print what solvers were given and said; ITEM=id MISTAKES=1 LIMIT=n
plan: ## Say what would run, and what it would take
prep: ## Find the edits, and make items and meshes
render: ## Draw the pictures
baseline-cpu: ## Run the solvers that need no key and no GPU
baseline-resnet: ## Train and test the networks, cnn and resnet
eval-open: ## Ask the open models
eval-api: ## Ask the API models, within BUDGET_USD
heuristics: ## Draw rules from one model's mistakes, and test them
proofread: ## Learn from proofread volumes, and rank the joins of others
review: ## Confirm or reject those joins in Neuroglancer; REVIEWER=name, SEGMENT=id for one neuron, or SOLVER=name LIMIT=n
view: ## Show the volumes, neurons and joins in Neuroglancer
rate: ## Open the page where people answer
report: ## Write the tables, figures and page; STUDY may be an export
export-replies: ## Write the replies to one file
verify: ## Compare a finished run of demo with the reference results
update-reference: ## Make a finished run of demo the reference

reproduce score dataset show plan prep render baseline-cpu baseline-resnet eval-open eval-api heuristics proofread review view rate report export-replies verify update-reference: runner
	$(STAGE) $@

runner:
	$(STAGE) announce

baseline-neurd: ## Run NEURD on the paper's 14 merge errors; CONTROL=1 runs its tutorial neuron
	@scripts/neurd

table: ## Rebuild the table of results from the committed answers; ADD=solver NOTE=text adds a row
	@scripts/install core
	@$(BIN)/connectomebench table --update "--out=$${OUT:-.}" "--add=$$ADD" "--note=$$NOTE"

install: ## Set up .venv
	@scripts/install

images: ## Build the stages' images
	$(STAGE) build core prep proofread review render api open

check: install ## Run ruff, mypy and the import rules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The file that is ignored has only slow tests, and importing its torch takes seconds.
test: install ## Run the quick tests
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow and not containers and not vllm" --ignore tests/baselines/test_resnet_training.py

test-slow: install ## Run the tests that take minutes
	$(BIN)/pytest -n 2 --dist worksteal -m slow

test-containers: install ## Run the tests that need a Docker engine
	$(BIN)/pytest tests/containers

test-vllm: install ## Check our requests with vLLM's own validator; downloads several GB
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python .venv-vllm
	$(BIN)/uv pip install -q --python .venv-vllm vllm==0.35.0
	VLLM_PYTHON=.venv-vllm/bin/python $(BIN)/pytest -m vllm tests/solvers/test_vllm.py

bench: install ## Measure speed; ONLY=a,b picks benchmarks
	$(BIN)/python -m benchmarks $(ONLY)
