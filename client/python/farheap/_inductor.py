"""Makes `torch.compile` keep farheap's operators in program order.

Inductor should do that for an operator with an ordered effect. But PyTorch 2.11 records the dependency under
a name that its scheduler does not look up, and can then move a wait ahead of the put that the other rank
waits for.
"""

from __future__ import annotations

from typing import Any

from torch._inductor import lowering
from torch._inductor.virtualized import V
from torch._library.effects import EffectType


def keep_in_order(definition: Any) -> None:
    """Orders the calls of `definition`, which is a result of `torch.library.custom_op`."""
    definition.register_effect(EffectType.ORDERED)
    operator = definition._opoverload
    plain = lowering.fallback_handler(operator, add_to_fallback_set=False)  # type: ignore[no-untyped-call]

    def lower(*arguments: Any) -> Any:
        graph = V.graph
        earlier, first = graph.effectful_ops.get(EffectType.ORDERED), len(graph.operations)
        result = plain(*arguments)
        if earlier is not None:
            for operation in graph.operations[first:]:
                graph.additional_buffer_deps[operation.get_operation_name()].add(earlier.get_name())
        return result

    lowering.register_lowering(operator, type_promotion_kind=None)(lower)
