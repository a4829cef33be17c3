# Works with GNU Make 3.81. Each stage goes through scripts/stage, which runs it in its container or in .venv.

RUNNER ?= auto
export RUNNER NETWORK STUDY OUT SOLVERS TASKS DATASETS PROMPTS WORKERS CLUSTER PORT CONTROL
export BUDGET_USD FULL ALL_ITEMS REQUIRE_ALL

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
	@echo '  BUDGET_USD=n  FULL=1  ALL_ITEMS=1  REQUIRE_ALL=1'

reproduce: $(if $(STUDY),plan) ## Run every stage; with no STUDY, demo and then paper
ifeq ($(STUDY),)
	@$(MAKE) reproduce STUDY=demo
	@$(MAKE) reproduce STUDY=paper
	@echo "Report: $$(cd "$${OUT:-.}" 2>/dev/null && pwd || echo "$$OUT")/results/demo/report.html"
else
	@needs=$$(scripts/stage core needs --service any) && case $$needs in \
	  *work*) $(MAKE) -o runner baseline-cpu baseline-resnet eval-open eval-api report ;; \
	  *) scripts/stage core report --alone ;; \
	esac
endif

runner:
	$(STAGE) announce

plan: runner ## Say what would run, and what it would take
	$(STAGE) core plan

prep: runner ## Find the edits, and make items and meshes
	$(STAGE) prep prep

render: prep ## Draw the pictures
	$(STAGE) render render --alone

baseline-cpu: render ## Run the solvers that need no key and no GPU
	$(STAGE) core run --alone --service core

baseline-resnet: render ## Train and test the ResNets
	$(STAGE) solvers resnet

eval-open: render ## Ask the open models
	$(STAGE) solvers open
	$(STAGE) solvers vllm

eval-api: render ## Ask the API models, within BUDGET_USD
	$(STAGE) solvers api

baseline-neurd: ## Run NEURD on the paper's 14 merge errors; CONTROL=1 runs its tutorial neuron
	@scripts/neurd

heuristics: render ## Draw rules from one model's mistakes, and test them
	$(STAGE) heuristics

rate: render ## Open the page where people answer
	$(STAGE) rate rate --alone $(if $(PORT),--port "$$PORT")

report: $(if $(filter %.json.gz,$(STUDY)),runner,baseline-cpu) ## Write the tables, figures and page; STUDY may be an export
	$(STAGE) core report --alone

export-replies: runner ## Write the replies to one file
	$(STAGE) core export

verify: runner ## Compare a finished run of demo with the reference results
	$(STAGE) core verify --reference "$$PWD/results/reference"

update-reference: runner ## Make a finished run of demo the reference
	$(STAGE) core verify --reference "$$PWD/results/reference" --update

install: ## Set up .venv
	@scripts/install

images: ## Build the stages' images
	$(STAGE) build core prep render api open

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
