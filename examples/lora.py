"""Tunes SmolVLM with LoRA on the EM pictures of an exported dataset's split errors, for so many minutes.

pip install datasets
connectomebench dataset tissue
python examples/lora.py results/tissue/dataset my-adapter 60
connectomebench score tissue --model my-adapter --tasks split-binary --set 'views=["em"]'
"""

import random
import sys
import time
from itertools import cycle

import datasets
import peft
import torch
import transformers

BASE = "HuggingFaceTB/SmolVLM-256M-Instruct"
LANGUAGE_LAYERS = r".*text_model.*\.(q|k|v|o|gate|up|down)_proj"
LEARNING_RATE = 2e-4
OPENING = "<answer>"


def yes_and_no(rows):
    """Endless pairs of row numbers, one of each answer, since most training sites are a no."""
    answers, draw = list(rows["answer"]), random.Random(0)
    sides = [[number for number, answer in enumerate(answers) if answer == wanted] for wanted in ("1", "-1")]
    return zip(*(cycle(draw.sample(side, len(side))) for side in sides), strict=True)


def loss_on(row):
    """The message is the one that `score` sends, and only the answer's tokens count."""
    content = []
    for caption in row["slice_captions"]:
        content += [{"type": "text", "text": caption}, {"type": "image"}]
    content.append({"type": "text", "text": row["prompt_of_slices"]})
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    images = [image.convert("RGB") for image in row["slices"]]
    inputs = processor(text=text + OPENING, images=images, do_image_splitting=False, return_tensors="pt").to(device)
    answer = processor.tokenizer(row["answer"], add_special_tokens=False, return_tensors="pt").input_ids.to(device)
    tokens = torch.cat([inputs.input_ids, answer[:, :-1]], dim=1)
    inputs.update(input_ids=tokens, attention_mask=torch.ones_like(tokens))
    logits = model(**inputs, logits_to_keep=answer.shape[1], use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits[0], answer[0], reduction="sum")


folder, adapter, minutes = sys.argv[1:]
rows = datasets.load_dataset(folder, split="train").remove_columns("images")
rows = rows.filter(lambda task, em: task == "split-binary" and bool(em), input_columns=["task", "slice_captions"])
if set(rows["answer"]) != {"1", "-1"}:
    sys.exit(f"{folder} needs split-binary rows with EM, of both answers, to train on")

transformers.set_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
processor = transformers.AutoProcessor.from_pretrained(BASE)
model = transformers.AutoModelForImageTextToText.from_pretrained(BASE, dtype=torch.float32).to(device)
model = peft.get_peft_model(model, peft.LoraConfig(r=16, lora_alpha=32, target_modules=LANGUAGE_LAYERS))
optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], LEARNING_RATE)

started = time.monotonic()
for step, pair in enumerate(yes_and_no(rows), 1):
    losses = []
    for number in pair:
        loss = loss_on(rows[number])
        loss.backward()
        losses.append(loss.item())
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    optimizer.zero_grad()
    done = (time.monotonic() - started) / (60 * float(minutes))
    print(f"step {step}, {min(done, 1):.0%} of the time: loss {sum(losses) / 2:.3f} (0.693 is chance)", flush=True)
    if done >= 1:
        break
    optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - done)

model.save_pretrained(adapter)
print(f"""Saved. Next: connectomebench score STUDY --model {adapter} --tasks split-binary --set 'views=["em"]'""")
