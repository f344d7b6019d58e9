"""Fine-tunes a video-language model with Hugging Face's Trainer, through a list that has bad files.

Usage: isolated-decode run --resize examples/video_language.py LIST

LIST has a line of JSON for each video: {"video": "a.mp4", "text": "A dog runs."}. The model is a tiny
Qwen2-VL with random weights, which spells its captions in bytes, so that nothing is downloaded. For a real
one, use `from_pretrained` and its processor. It needs transformers, accelerate, datasets and torchvision.
"""

import functools
import sys
from pathlib import Path

import torch
from datasets import Dataset
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    Qwen2VLConfig,
    Qwen2VLForConditionalGeneration,
    Qwen2VLVideoProcessor,
    Trainer,
    TrainingArguments,
)

from isolated_decode.torch import SkipErrors

PAD, END, VISION_START, VIDEO, VISION_END = range(256, 261)
IGNORED = -100
VIDEO_TYPE = 2  # Text is of type 0.


def tiny_model():
    text = {"vocab_size": 261, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 2, "bos_token_id": END, "eos_token_id": END}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    vision = {"depth": 1, "embed_dim": 32, "hidden_size": 32, "num_heads": 2}
    tokens = {
        "vision_start_token_id": VISION_START,
        "video_token_id": VIDEO,
        "vision_end_token_id": VISION_END,
    }
    return Qwen2VLForConditionalGeneration(Qwen2VLConfig(text_config=text, vision_config=vision, **tokens))


def make_batch(processor, folder, rows):
    """Decode the rows' videos. A bad one raises here, and `SkipErrors` calls this again with another row."""
    paths = [str(folder / row["video"]) for row in rows]
    batch = processor(paths, do_sample_frames=True, num_frames=4, return_tensors="pt")
    counts = batch["video_grid_thw"].prod(1) // processor.merge_size**2
    texts = [
        torch.tensor([VISION_START, *[VIDEO] * count, VISION_END, *row["text"].encode(), END])
        for row, count in zip(rows, counts.tolist(), strict=True)
    ]
    tokens = pad_sequence(texts, batch_first=True, padding_value=PAD)
    return {
        **batch,
        "input_ids": tokens,
        "attention_mask": (tokens != PAD).long(),
        "mm_token_type_ids": (tokens == VIDEO) * VIDEO_TYPE,
        "labels": tokens.where((tokens < PAD) | (tokens == END), IGNORED),
    }


def main(file):
    folder = Path(file).parent
    rows = SkipErrors(Dataset.from_json(file), max_failure_rate=0.5, log=folder / "skipped.jsonl")
    pixels = {"shortest_edge": 4 * 28 * 28, "longest_edge": 16 * 28 * 28}
    processor = Qwen2VLVideoProcessor(size=pixels, cap_pixels_per_frame=False)
    settings = TrainingArguments(
        folder / "output",
        per_device_train_batch_size=4,
        num_train_epochs=2,
        learning_rate=1e-2,
        logging_steps=1,
        dataloader_num_workers=1,
        remove_unused_columns=False,  # The model takes neither "video" nor "text".
        save_strategy="no",
        report_to="none",
    )
    collate = rows.collate(functools.partial(make_batch, processor, folder))
    result = Trainer(tiny_model(), settings, data_collator=collate, train_dataset=rows).train()
    print(f"{result.global_step} steps, with a mean loss of {result.training_loss:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
