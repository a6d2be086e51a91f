"""Painting's step in two Triton kernels, and previews and crops in others. Importing this needs Triton."""

import math
from typing import Any

import numpy as np
import torch
import triton
from gymnasium.vector import AutoresetMode
from torch import Tensor
from typing_extensions import override

from sketchenv.canvas.fused import EXACT
from sketchenv.canvas.fused.crops import resample
from sketchenv.canvas.fused.strips import OWNED, draw_and_recount
from sketchenv.canvas.fused.tallies import TOTALS, write_terms
from sketchenv.canvas.raster import STROKE_SIZE
from sketchenv.canvas.tensors import most_cones
from sketchenv.core.rewards import RewardRule, Valuation
from sketchenv.envs.easel.device.fused_finish import finish_step
from sketchenv.envs.easel.device.plain import Paintings, PaintingTensorEnv
from sketchenv.vector.infos import Infos
from sketchenv.vector.tensor import Observations, Transition

# Few strokes are each shared among several programs, to fill the GPU: first by strips, and then by bands of rows.
PROGRAMS_FOR_STRIPS, PROGRAMS_FOR_BANDS, LEAST_BAND = 2**16, 2**14, 20
STRIP_OPTIONS = {"num_warps": 1, "maxnreg": 128, **EXACT}
FINISH_OPTIONS = {"num_warps": 4, **EXACT}
BLOCK = 32
State = tuple[Tensor, ...]  # the arguments of `draw_and_recount` from `canvases` to `budgets`


class FusedPaintingEnv(PaintingTensorEnv):
    """The same rules on a GPU. Each step draws and rescores only about its stroke."""

    @override
    def _set_up(self) -> None:
        super()._set_up()
        env, count, self._pays = self.env, self.num_envs, not self.env.reward_rule.functions
        self._room = max(32, triton.next_power_of_2(most_cones(*env.shape)))
        self._painted = self._empty(count, *env.shape, 3, dtype=torch.uint8)  # between steps, it equals the canvases
        self._tallies = self._empty(count, *env.shape, dtype=torch.int32)
        # An episode begins with totals of zero and no tallies, and the first kernel that meets it counts it whole.
        self._totals = self._empty(count, TOTALS.value, dtype=torch.int64)
        self._is_tallied = self._empty(count, dtype=torch.bool)

        names = [*env.state_terms, "steps", "refusals"]
        self._weights = torch.tensor(_reward_weights(env.reward_rule, names), device=self.device)
        self._shown_terms = [name for name in names if name in self._info_terms]
        self._shown_bits = sum(1 << names.index(name) for name in self._shown_terms)
        self._mask_keys = [f"_{key}" for key in (*self._shown_terms, "invalid", "task", "level")]
        self._compiled: dict[Any, Any] = {}
        self._score_blank(self.blank_starts(1).reference)  # a machine that cannot compile says so now

    def _empty(self, *shape: int, dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def _launch(
        self, kernel: Any, grid: tuple[int, int, int], arguments: Any, options: Any, variant: Any = None
    ) -> None:
        """Each `variant` of a kernel must always get the same types and constants.

        That spares Triton's look at every argument, which takes a third of a small batch's step.
        """
        key = kernel.__name__, variant
        with torch.cuda.device_of(self._totals):  # Triton launches on the current device, wherever the tensors are
            if compiled := self._compiled.get(key):
                compiled[grid](*arguments)
            else:
                self._compiled[key] = kernel[grid](*arguments, **options)

    @override
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": {}}

    def _draw(self, strokes: Tensor, state: State, painted: Tensor | None, totals: Tensor, keeps: bool) -> None:
        (height, width), count = self.env.shape, strokes.numel() // STROKE_SIZE
        strips = min(math.ceil(width / OWNED.value), math.ceil(PROGRAMS_FOR_STRIPS / count))
        bands = min(math.ceil(height / LEAST_BAND), math.ceil(PROGRAMS_FOR_BANDS / (count * strips)))
        sizes = height, width, count // strokes.shape[0], strips, bands
        arguments = strokes, *state, painted, totals, *sizes, keeps, self._room
        self._launch(draw_and_recount, (count * strips, bands, 1), arguments, STRIP_OPTIONS, (painted is None, keeps))

    @override
    def _changing(self) -> list[Tensor]:
        return [*super()._changing(), self._painted, self._tallies, self._totals, self._is_tallied]

    def _drawn_on(self) -> State:
        state, standing = self.state, self.standing
        return state.canvas, state.reference, self._tallies, self._is_tallied, standing.steps, standing.budget

    def _terms_of(self, totals: Tensor) -> Tensor:
        terms, count = torch.empty_like(totals, dtype=torch.float64), totals.numel() // TOTALS.value
        self._launch(write_terms, (math.ceil(count / 128), 1, 1), (totals, terms, count, *self.env.shape, 128), EXACT)
        return terms

    def _no_strokes(self, count: int) -> Tensor:
        return self._empty(count, STROKE_SIZE, dtype=torch.float32).fill_(math.nan)

    @override
    def _crop(self, crops: Tensor) -> Tensor:
        """The pictures of `crops`, whose rows `canvas.fused.crops` describes."""
        height, width = self.env.shape
        pictures = self._empty(len(crops), height, width, 3, dtype=torch.uint8)
        grid = len(crops), math.ceil(height / BLOCK), math.ceil(3 * width / BLOCK)
        self._launch(resample, grid, (crops, pictures, height, width, BLOCK), EXACT)
        return pictures

    @override
    def _score_blank(self, references: Tensor) -> Tensor:
        count = len(references)
        totals, unused = self._totals.new_zeros(count, TOTALS.value), self._totals.new_zeros(count)
        state = torch.full_like(references, 255), references, self._tallies, unused.bool(), unused, unused
        self._draw(self._no_strokes(count), state, None, totals, keeps=False)
        return self._terms_of(totals)

    @override
    def _follow_reset(self, chosen: Tensor) -> None:
        self._painted.copy_(self.state.canvas)
        self._totals.masked_fill_(chosen[:, None], 0)
        self._is_tallied.masked_fill_(chosen, False)

    @override
    def _previews_at_once(self) -> int:
        return super()._previews_at_once() if self.env.reward_rule.functions else 2**31

    @override
    def _try(self, actions: Tensor) -> Paintings:
        state, count = self._drawn_on(), actions.shape[1]
        self._draw(self._no_strokes(self.num_envs), state, self._painted, self._totals, keeps=True)
        self._is_tallied.fill_(True)
        totals = self._totals[:, None].repeat(1, count, 1)
        canvases: Any = self.state.canvas[:, None].repeat(1, count, 1, 1, 1) if self.env.reward_rule.functions else None
        self._draw(actions.contiguous(), state, canvases, totals, keeps=False)
        return Paintings(self.state.reference[:, None].expand(-1, count, -1, -1, -1), self._terms_of(totals), canvases)

    @override
    def _play(self, actions: Tensor) -> Transition:
        self._draw(actions, self._drawn_on(), self._painted, self._totals, keeps=True)

        (height, width), count, report_rows = self.env.shape, self.num_envs, 1 + len(self._shown_terms)
        reports = 2 if self.autoreset_mode == AutoresetMode.SAME_STEP else 1
        pictures = self._empty(2, count, height, width, 3, dtype=torch.uint8)
        final_pictures = torch.empty_like(pictures) if reports == 2 else None
        numbers = self._empty(1 + reports * report_rows, count, dtype=torch.float32)
        names = self._empty(2 * reports, count, dtype=torch.int64)
        flags = self._empty(2 + 2 * reports, count, dtype=torch.bool)
        results = pictures, final_pictures, numbers, names, flags
        bank, tallies = self.bank, (self._painted, self._totals, self._is_tallied)
        state = (*self.state, *self.standing), (*bank.starts, *bank.facts), bank.dealt, *tallies
        sizes = count, bank.stretch, height, width, 3 * height * width
        constants = self.autoreset_mode == AutoresetMode.NEXT_STEP, self._shown_bits
        arguments = actions, *results, *state, self._weights, *sizes, *constants
        self._launch(finish_step, (count, 1, 1), arguments, FINISH_OPTIONS)

        (rewards, *number_rows), name_rows = numbers.unbind(), names.unbind()
        terminated, truncated, *flag_rows = flags.unbind()
        observations, infos = self._report(pictures, number_rows[:report_rows], name_rows[:2], flag_rows[:2])
        if final_pictures is not None:
            final = self._report(final_pictures, number_rows[report_rows:], name_rows[2:], flag_rows[2:])
            infos["final_obs"], infos["final_info"] = final
            infos["_final_obs"] = infos["_final_info"] = flag_rows[-1]
        return observations, rewards, terminated, truncated, infos

    def _report(self, pictures: Tensor, numbers: list[Tensor], names: Any, flags: Any) -> tuple[Observations, Infos]:
        (reference, canvas), (progress, *terms), (task, level), (invalid, mask) = (
            pictures.unbind(),
            numbers,
            names,
            flags,
        )
        infos = dict(zip(self._shown_terms, terms, strict=True), invalid=invalid, task=task, level=level)
        infos |= dict.fromkeys(self._mask_keys, mask)
        return {"reference": reference, "canvas": canvas, "progress": progress.unsqueeze(1)}, infos


def _reward_weights(rule: RewardRule, names: list[str]) -> np.ndarray:
    """The rows that `finish_step` takes. Functions aside, a rule is linear: ask what each term alone earns."""
    units, nothing = dict(zip(names, np.eye(len(names)), strict=True)), Valuation(np.zeros(len(names)), 0.0)
    running, ended = (rule.valuation(units, lambda *_: 0.0, flag, not flag) for flag in (True, False))
    return np.stack([-rule.pay(running, nothing), rule.pay(nothing, running), rule.pay(nothing, ended)])
