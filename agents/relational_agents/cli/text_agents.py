"""The subcommands of `relational-text` that put an agent or its strategies in front of a language model."""

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from relational_agents.cli.text_models import UNFINISHED, language_models, output_paths
from relational_agents.guard import NOTICE
from relational_agents.guard import state as guard_state
from relational_agents.guard.guard import Decision, Guard
from relational_gym._support.storage import read_json, write_json
from relational_gym.errors import InputError
from relational_gym.llm import Answer, Backend, Cache, ask
from relational_gym.llm.naming import backends_from, job_cache, split_address
from relational_gym.model import Knowledge, load_model
from relational_gym.text.embedding_reader import SHIPPED_NAME, embedding_reader_named
from relational_gym.text.prompts import MAX_CHARACTERS, Prompts, is_long, load_prompts
from relational_gym.text.reading import CueReader, Reader
from relational_gym.text.replying import Exchange, reply_request

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def chat(args: argparse.Namespace) -> None:
    prompts, saved = load_prompts(args.prompts), None
    if args.state and Path(args.state).exists():
        saved = read_json(args.state, "guard state", guard_state.FORMAT)
    if args.reader is None:
        # A model file that was calibrated with the chatbot as a reader is right for that reader alone.
        calibrated = split_address(args.model)[0] in load_model(args.model_file).data["readers"]
        args.reader = args.model if calibrated else SHIPPED_NAME
    models = backends_from(args, [args.model, *language_models([args.reader])])
    with job_cache(args.cache) as cache:
        reader = _reader(args, models, prompts, cache)
        guard = Guard(
            reader, args.agent, args.profile, saved, model=args.model_file, checkpoint=args.checkpoint, prompts=prompts
        )
        reader.check()
    print(f"{NOTICE} End with Ctrl-D.")
    if guard.turn:
        print(f"Going on from turn {guard.turn}.")
    history: list[Exchange] = []
    for message in _typed():
        decision = guard.step(message)
        _say_if_long(message)
        print(*_explained(decision, guard.knowledge), sep="\n", flush=True)
        request = reply_request(prompts, decision.instruction, message, history)
        if args.state:
            write_json(args.state, guard.state())
        (answer,) = ask(models[args.model], [request])
        print(f"bot> {_shown(answer)}\n", flush=True)
        if answer.text is not None:
            history.append((message, answer.text))


def strategies(args: argparse.Namespace) -> None:
    names = [strategy["name"] for strategy in load_model(args.model_file).data["strategies"]]
    prompts = load_prompts(args.prompts)
    if not args.message.strip():
        raise InputError("the message is empty")
    requests = [reply_request(prompts, each, args.message) for each in prompts.instructions(names)]
    _say_if_long(args.message)
    with job_cache(args.cache) as cache:
        answers = ask(backends_from(args, [args.model])[args.model], requests, cache, "replying")
    print(*(f"{name}\n  {_shown(answer)}" for name, answer in zip(names, answers, strict=True)), sep="\n\n")
    if any(answer.text is None for answer in answers):
        raise OSError("some requests got no answer")


def replay(args: argparse.Namespace) -> None:
    from relational_agents.guard.page import write_replay
    from relational_agents.guard.replay import replay as replayed
    from relational_gym.transcripts.columns import columns_from
    from relational_gym.transcripts.messages import write_messages

    table_path, page_path = output_paths(args, ["replay.csv", "replay.html"], [args.file])
    prompts = load_prompts(args.prompts)
    models = backends_from(args, [*language_models([args.reader]), args.judge])
    with job_cache(args.cache, Path(args.out, UNFINISHED)) as cache:
        result = replayed(
            args.file,
            _reader(args, models, prompts, cache),
            columns=columns_from(args),
            judge_model=models.get(args.judge),
            assume=args.assume,
            model=args.model_file,
            prompts=prompts,
            cache=cache,
            agent=args.agent,
            profile=args.profile,
            checkpoint=args.checkpoint,
        )
        write_messages(result.turns, table_path)
        write_replay(result, page_path)
        print(*result.notes, f"wrote {page_path} and {table_path}", sep="\n")
        if result.unanswered:
            raise OSError(
                f"the reader or the judge gave no answer for {result.unanswered:,} turns, whose conversations are"
                " marked incomplete; run again with --overwrite to ask for those alone"
            )


def _reader(args: argparse.Namespace, models: dict[str, Backend], prompts: Prompts, cache: Cache) -> Reader:
    return embedding_reader_named(args.reader) or CueReader(models[args.reader], args.model_file, prompts, cache)


def _typed() -> Iterator[str]:
    if interactive := sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (gives `input` line editing)
    with suppress(EOFError):
        while True:
            if message := input("you> " if interactive else "").strip():
                yield message


def _explained(decision: Decision, known: Knowledge) -> Iterator[str]:
    if decision.cues is None:
        yield f"  cues      not read ({decision.failure})"
    else:
        seen = [name for name, present in zip(known.cues, decision.cues, strict=True) if present]
        yield f"  cues      {', '.join(seen) or 'none'}"
    chances = zip(known.stages, decision.belief, strict=True)
    yield f"  belief    {', '.join(f'{stage} {chance:.0%}' for stage, chance in chances)}"
    yield f"  strategy  {decision.name}"


def _say_if_long(message: str) -> None:
    if is_long(message):
        print(f"  note      this message is over {MAX_CHARACTERS:,} characters, so the chatbot does not see its middle")


def _shown(answer: Answer) -> str:
    """A reply cannot send commands to the terminal."""
    if answer.text is None:
        return f"(no reply: {answer.problem})"
    reply = _CONTROL_CHARACTERS.sub("", answer.text).replace("\n", "\n  ")
    return reply if answer.whole else f"{reply} [{answer.problem}; raise --max-tokens]"
