"""docs/api.md: the public Python API, from its docstrings."""

import inspect
import pkgutil
import typing

from layout import code, described, link, one_line, options_table, paragraphs, parsed, table

from sketchenv.util.options import Options

ENV_METHODS = (
    "num_tasks task steps running "
    "reset step observe render instruction expert expert_actions demonstration to_call to_action terms snapshot "
    "restore close"
)
ENV_HOOKS = (
    "read_options _generate _begin _apply _images _measure _read_problem _call _encode _finish "
    "briefing situation surface draw_view"
)
# By section, each name as it is imported, with the members to show.
SECTIONS = {
    "Envs": {
        "sketchenv.SketchEnv": f"{ENV_METHODS} {ENV_HOOKS}",
        "sketchenv.ToolCall": "",
        "sketchenv.envs.easel.painting.PaintingEnv": "",
        "sketchenv.envs.grid.base.GridEnv": "action_masks",
        "sketchenv.batched": "",
        "sketchenv.sandbox.SandboxLimits": "",
    },
    "Batches": {
        "sketchenv.vector.native.NativeVectorEnv": "preview snapshot restore single call get_attr set_attr",
        "sketchenv.envs.grid.base.GridVectorEnv": "action_masks",
        "sketchenv.vector.tensor.TensorVectorEnv": "preview snapshot restore refresh_bank",
    },
    "Wrappers": {
        "sketchenv.wrappers.StackedObservation": "",
        "sketchenv.wrappers.VectorStackedObservation": "",
        "sketchenv.wrappers.StrokeWindow": "",
        "sketchenv.wrappers.VectorStrokeWindow": "",
        "sketchenv.wrappers.MultiStroke": "",
        "sketchenv.wrappers.VectorMultiStroke": "",
        "sketchenv.wrappers.Curriculum": "",
        "sketchenv.wrappers.VectorCurriculum": "",
        "sketchenv.wrappers.RecordEpisodes": "",
        "sketchenv.wrappers.VectorRecordEpisodes": "",
    },
    "Conversations": {
        "sketchenv.wrappers.ChatWrapper": "messages latest snapshot restore",
        "sketchenv.chat.options.ChatOptions": "",
        "sketchenv.chat.messages.Message": "",
        "sketchenv.Reply": "",
        "sketchenv.serve.client.RemoteChat": "reset step messages tools snapshot restore forget fork close",
        "sketchenv.serve.client.ServerRefusal": "",
    },
    "Strokes and scores": {
        "sketchenv.draw_stroke": "",
        "sketchenv.similarity": "",
        "sketchenv.canvas.Similarity": "",
        "sketchenv.canvas.load_image": "",
        "sketchenv.canvas.ImageError": "",
        "sketchenv.envs.easel.outline.trace": "",
        "sketchenv.training.differentiable.draw_stroke": "",
        "sketchenv.training.differentiable.similarity": "",
    },
    "Episodes": {
        "sketchenv.Episode": "load save metrics ending finished problem make_env replay frames",
        "sketchenv.records.replaying.EpisodeError": "",
        "sketchenv.session.Session": "play play_out resume fork",
        "sketchenv.core.baselines.play_expert": "",
    },
    "Evaluation": {
        "sketchenv.evaluation.evaluate": "",
        "sketchenv.evaluation.plans.plan_run": "",
        "sketchenv.models.connection.Connection": "",
        "sketchenv.agents.search.SearchOptions": "",
        "sketchenv.evaluation.forecast": "",
        "sketchenv.evaluation.report.write_report": "",
        "sketchenv.evaluation.regret": "",
        "sketchenv.evaluation.regrets.Regret": "",
        "sketchenv.evaluation.audit.audit_reward": "",
        "sketchenv.evaluation.audit.Row": "",
        "sketchenv.evaluation.audit.misranked": "",
    },
    "Training": {
        "sketchenv.training.loop.train": "",
        "sketchenv.load_policy": "",
        "sketchenv.training.policy.Policy": "would_stop wrap moves",
        "sketchenv.training.curves.plot_curves": "",
        "sketchenv.training.sb3.SB3VecEnv": "",
        "sketchenv.training.features.SmallCNN": "",
        "sketchenv.finetuning.supervised.finetune": "",
        "sketchenv.finetuning.grpo.grpo": "",
        "sketchenv.integrations.trl_env.environment_factory": "",
        "sketchenv.integrations.trl_env.task_prompts": "",
    },
    "Writing an env": {
        "sketchenv.core.Tool": "schema prompt",
        "sketchenv.core.Argument": "integer scaled choice text",
        "sketchenv.core.Outcome": "",
        "sketchenv.core.InvalidCall": "",
        "sketchenv.core.levels.LevelledEnv": "level generate_at describe_level",
        "sketchenv.core.levels.read_levels": "",
        "sketchenv.util.options.Served": "",
        "sketchenv.vector.array_env.ArrayEnv": "preview play_batch",
        "sketchenv.vector.kernels.next_env": "",
        "sketchenv.vector.kernels.row_of": "",
        "sketchenv.vector.kernels.show": "",
        "sketchenv.vector.making.batch_of": "",
        "sketchenv.core.splits.Splits": "problem",
        "sketchenv.core.baselines.Baselines": "",
        "sketchenv.core.drawn.Drawn": "background update_strokes draw_background pen_tip",
        "sketchenv.core.review.Review": "progress expert_move refusal_marks explain",
        "sketchenv.core.surface.Surface": "",
        "sketchenv.core.surface.Grid": "",
        "sketchenv.canvas.shapes.Drawing": "pixels paste background box polygon line circle ellipse",
        "sketchenv.canvas.shapes.Gradient": "",
        "sketchenv.canvas.view.View": "enlarge stroke within",
        "sketchenv.wrappers.views.view_of": "",
    },
}
INTRODUCTION = """# Python API

These are the names that a program can rely on. Each heading is the path to import. [Every env](gallery.md) has the
options of `gym.make`, and [Integrations](integrations.md#verl) the adapter for verl. [Using the envs](envs.md)
defines the basic words.

In shapes, H and W are a picture's height and width in pixels, N the number of envs in a batch, and B that of pictures
in a batch of tensors. Pictures are RGB. A point is (x, y), from the top left."""


def page():
    yield INTRODUCTION
    yield " · ".join(map(link, SECTIONS))
    for section, names in SECTIONS.items():
        yield f"## {section}"
        for path, members in names.items():
            yield from _entry(path, pkgutil.resolve_name(path), members.split())


def _entry(path, thing, members):
    docstring = parsed(thing.__doc__)
    arguments, attributes = described(docstring, "param"), described(docstring, "attribute")
    yield f"### `{path}`"
    if inspect.isfunction(thing) or arguments:
        yield f"```py\n{_signature(thing.__name__, thing)}\n```"
    yield from paragraphs(docstring)
    if inspect.isclass(thing) and issubclass(thing, Options):
        yield options_table(thing)
    yield _meanings("Argument", arguments)
    yield _meanings("Key" if typing.is_typeddict(thing) else "Attribute", attributes)
    yield from _results(docstring)
    detailed = [name for name in members if parsed(_doc_of(thing, name)).params]
    for name in detailed:
        own = parsed(_doc_of(thing, name))
        yield f"**`{_member_name(thing, name)}`**. {' '.join(paragraphs(own))}"
        yield _meanings("Argument", described(own, "param"))
        yield from _results(own)
    brief = [(f"`{_member_name(thing, name)}`", _doc_of(thing, name)) for name in members if name not in detailed]
    yield table(["Member", "Meaning"], brief)


def _doc_of(owner, name):
    return inspect.getdoc(getattr(owner, name))


def _meanings(kind, descriptions):
    return table([kind, "Meaning"], [(f"`{name}`", text) for name, text in descriptions.items()])


def _results(docstring):
    if docstring.returns:
        yield f"Returns: {one_line(docstring.returns.description)}"
    for error in docstring.raises:
        yield f"Raises `{error.type_name}`: {one_line(error.description)}"


def _member_name(owner, name):
    member = getattr(owner, name)
    return name if isinstance(member, property) else _signature(name, member)


def _signature(name, function):
    """Without annotations, which the descriptions give in words."""
    if inspect.isclass(function) and not issubclass(function, tuple):  # a named tuple has no __init__ of its own
        function = function.__init__
    parameters = inspect.signature(function).parameters.values()
    words = []
    for parameter in parameters:
        if parameter.name == "self":
            continue
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        word = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
        if parameter.default is not parameter.empty:
            word += "=..." if callable(parameter.default) else f"={code(parameter.default).strip('`')}"
        words.append(word)
    line = f"{name}({', '.join(words)})"
    return line if len(line) <= 100 else f"{name}(\n" + "".join(f"    {word},\n" for word in words) + ")"
