"""The public functions, one for each command. This is the only list of them.

Each imports its implementation when it is called, so that a command loads only what it needs.
No module of the package `sievework` may have the name of one of them, since it would shadow it.
"""

from sievework.api.inspection import diff as diff
from sievework.api.inspection import explain as explain
from sievework.api.inspection import export as export
from sievework.api.inspection import get_config as get_config
from sievework.api.inspection import ledger as ledger
from sievework.api.inspection import log as log
from sievework.api.inspection import overlap as overlap
from sievework.api.inspection import publish as publish
from sievework.api.inspection import report as report
from sievework.api.inspection import templates as templates
from sievework.api.inspection import verify as verify
from sievework.api.mutations import decide as decide
from sievework.api.mutations import forget as forget
from sievework.api.mutations import gc as gc
from sievework.api.mutations import review as review
from sievework.api.mutations import rollback as rollback
from sievework.api.mutations import run as run
from sievework.api.standalone import evaluate as evaluate
from sievework.api.standalone import init as init
from sievework.api.standalone import preview as preview
from sievework.api.standalone import submit as submit
from sievework.api.standalone import try_rule as try_rule
