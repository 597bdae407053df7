"""Recomputes the digests of store format 1, which version 0.1.0 wrote.

Format 1 stored an erasure or a review as the raw size of a text and the digest of the cleaned
text. A later delivery of the record matches only if it is cleaned exactly as 0.1.0 cleaned it, so
this package holds a frozen copy of that version's normalisation and rule-based redaction.

The frozen modules are part of the stored format. Do not fix or extend their rules, and do not
merge them with those in `steps`: any change of their output readmits erased records. Import this
package lazily, and only for a store that has such erasures or reviews.
"""

from sievework.pipelines.privacy.format_1.digests import compute_digests, find_review_aliases

__all__ = ["compute_digests", "find_review_aliases"]
