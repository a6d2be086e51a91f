#!/usr/bin/env bash
# Serves SmolVLM-256M on loopback and evaluates it. Arguments go to `sketchenv eval`, as in:
#   examples/smolvlm.sh Easel-Programmatic-v0 --limit 1 --out runs/smolvlm
# Needs: pip install ".[llm]" torch "transformers[serving]" num2words
set -euo pipefail
model=${MODEL:-runs/smolvlm-256m}
port=${PORT:-8123}

# By default the processor cuts each picture into 17 tiles, which takes eight times as long.
[ -d "$model" ] || python - "$model" <<'PY'
import sys
from transformers import AutoModelForImageTextToText, AutoProcessor

name = "HuggingFaceTB/SmolVLM-256M-Instruct"
processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
AutoModelForImageTextToText.from_pretrained(name).save_pretrained(sys.argv[1])
processor.save_pretrained(sys.argv[1])
PY

transformers serve "$model" --host 127.0.0.1 --port "$port" --device cpu --dtype float32 >"$model.log" 2>&1 &
server=$!
trap 'kill $server' EXIT
curl --silent --fail --retry 120 --retry-delay 1 --retry-connrefused "http://127.0.0.1:$port/health" >/dev/null

sketchenv eval --agent "openai:$model" --base-url "http://127.0.0.1:$port/v1" \
    --max-tokens "${MAX_TOKENS:-96}" --concurrency 1 "$@"
