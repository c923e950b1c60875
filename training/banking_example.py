"""Trains the head of banking-intents: a logistic regression on MiniLM's sentence embeddings.

The data is Banking77 (Casanueva, Temčinas, Gerz, Henderson and Vulić, PolyAI; CC BY 4.0), as
train.csv and test.csv with the columns `text` and `label`.

Run: python banking_example.py DATA_DIR OUT_DIR

It writes head.onnx; calibration.csv, a sample of train.csv for `veil compile`; and answers.csv,
which is test.csv with this pipeline's class as `python`.
MiniLM and the embeddings are kept in OUT_DIR, so a second run only fits the head.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from huggingface_hub import hf_hub_download
from joblib import Memory
from numpy.typing import NDArray
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from tokenizers import Tokenizer
from tqdm import trange

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 48
BATCH = 32
CALIBRATION = 512
# The best of 10, 30, 100 and 300 on a held-out fifth of the training set.
INVERSE_PENALTY = 10


def embed(texts: list[str], network: str, vocabulary: str, max_tokens: int) -> NDArray[np.float32]:
    """What `veil compile --pooling mean --normalize` has the device compute."""
    session, tokenizer = onnxruntime.InferenceSession(network), Tokenizer.from_file(vocabulary)
    tokenizer.enable_truncation(max_tokens)
    tokenizer.enable_padding()
    # Texts of like length share a batch, so that little of it is padding.
    order = np.argsort([len(text) for text in texts], kind="stable")
    sums = []
    for start in trange(0, len(texts), BATCH):
        batch = tokenizer.encode_batch([texts[at] for at in order[start : start + BATCH]])
        ids = np.array([each.ids for each in batch], np.int64)
        mask = np.array([each.attention_mask for each in batch], np.int64)
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums.append((session.run(None, feeds)[0] * mask[..., None]).sum(axis=1))
    return np.asarray(normalize(np.concatenate(sums))[np.argsort(order)], np.float32)


def main(data: Path, out: Path) -> None:
    files = [
        hf_hub_download(REPOSITORY, name, local_dir=out / "minilm")
        for name in ["onnx/model.onnx", "tokenizer.json"]
    ]
    embed_once = Memory(out / "embeddings", verbose=0).cache(embed)
    train, test = pd.read_csv(data / "train.csv"), pd.read_csv(data / "test.csv")
    seen, unseen = (embed_once(list(rows.text), *files, MAX_TOKENS) for rows in [train, test])

    head = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000).fit(seen, train.label)
    (out / "head.onnx").write_bytes(to_onnx(head, seen[:1]).SerializeToString())
    train.sample(CALIBRATION, random_state=0).to_csv(out / "calibration.csv", index=False)
    test["python"] = head.predict(unseen)
    test.to_csv(out / "answers.csv", index=False)
    print(json.dumps({"inputs": len(test), "accuracy": (test.python == test.label).mean()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
