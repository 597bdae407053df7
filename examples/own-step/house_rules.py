"""Two custom steps. Each takes a batch and returns it with all of its rows."""

import pyarrow.compute as pc


def drop_drafts(batch, marker="DRAFT"):
    is_draft = pc.starts_with(batch.text, marker).fill_null(False)
    return batch.reject(is_draft.to_numpy(zero_copy_only=False), "draft")


def cut_signature(batch):
    # The function is called only for texts that match the RE2 pattern `suspect`.
    return batch.rewrite("signature", lambda text: text.partition("\n--\n")[0], suspect="\n--\n")
