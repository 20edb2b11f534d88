"""Flags of FairDICE's own scripts that have no job here. They are accepted, so that its command lines run unchanged."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fairdice.base.errors import InputError
from fairdice.config.fields import pick, setting


@dataclass(frozen=True)
class FormerSettings:
    """Each help text says what to do instead. Any value passes, since a user's own learner may share a name."""

    discrete: str | None = setting(None, "The kind of action is read from the log, or from --action_type.")
    lr: str | None = setting(None, "Set --policy_lr, --nu_lr and --mu_lr.")
    max_seq_len: str | None = setting(
        None, "Evaluation runs to the time limit, which --env_kwargs may set as `horizon`."
    )
    mode: str | None = setting(None, "`fairdice evaluate RUN` scores a saved policy.")
    load_path: str | None = setting(None, "`fairdice evaluate RUN` scores a saved policy.")


def refuse_evaluation(unused: Mapping[str, Any]) -> None:
    former = pick(FormerSettings, unused)
    if former.mode == "eval" or former.load_path:
        raise InputError("--mode eval and --load_path would not train. Use `fairdice evaluate RUN`.")
