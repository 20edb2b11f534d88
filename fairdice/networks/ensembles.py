"""Networks that are trained apart and then averaged. Their arrays lead with the member.

Where the log is silent, each member guesses in its own way, and the guesses partly cancel.
"""

import operator
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp

from fairdice.networks.fitting import Tree

Output = TypeVar("Output")


def member_keys(key: jax.Array, count: int) -> jax.Array:
    """(count,) keys. The first member's is `key` itself, so it does not depend on how many others there are."""
    return jax.random.split(jax.random.fold_in(key, 2**31 - 1), count).at[0].set(key)


def each(function: Callable[[Tree], Output], members: Tree) -> Output:
    """`function` of every member, stacked. One at a time, because batched products are slower on a CPU."""
    count = len(jax.tree.leaves(members)[0])
    traced_once = jax.jit(function)
    outputs = [traced_once(jax.tree.map(operator.itemgetter(index), members)) for index in range(count)]
    return jax.tree.map(lambda *values: jnp.stack(values), *outputs)
