"""The audit's page, made from the stored audit alone."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from relational_gym._support.pages import Html, image, table, tag, write_page
from relational_gym._support.storage import PathLike
from relational_gym.audit.estimators.bootstrap import MIN_PAIRS, MIN_UNITS
from relational_gym.audit.output.heatmaps import STYLE, effect_heatmap, policy_heatmap, titles
from relational_gym.audit.stored import Audit

Parts = Iterator[object]

_HEADINGS = {
    "linear_p_bh": "Linear p (BH)",
    "quadratic_p_bh": "Quadratic p (BH)",
    "aic_gain": "AIC gain",
    "k": "k",
    "r": "r",
}


def write_audit_page(path: PathLike, audit: Audit) -> None:
    sections = (_opening, _policies, _contrasts, _drift, _strata, _corpus, _limits, _checks, _quotes, _method)
    title = "Response policy audit" + " (synthetic data)" * audit["synthetic"]
    write_page(path, title, [STYLE, *(part for section in sections for part in section(audit))])


def provenance(audit: Audit) -> list[str]:
    """What a reader must know before any figure. The command prints it too."""
    notes = []
    if audit["synthetic"]:
        notes.append("These transcripts are synthetic. Their effects were planted, and describe no real chatbot.")
    if labeller := audit["labeller"]:
        notes.append(
            f"The labels are model-labelled, by {', '.join(labeller['models']) or 'a model that is not named'}."
            " The intervals do not allow for its mistakes."
        )
    if audit["single_user"]:
        notes.append("All of this is one user's, so conversations were resampled. It says nothing about other people.")
    return notes + audit["warnings"]


def records_table(records: list[dict[str, Any]]) -> Html:
    header = [_HEADINGS.get(key, key[0].upper() + key[1:].replace("_", " ")) for key in records[0]]
    return table(header, ([_shown(value, key) for key, value in record.items()] for record in records))


def _shown(value: Any, key: str = "") -> object:
    if key.endswith("p_bh") and value is not None and value < 0.001:
        return "< 0.001"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:z,.{3 if abs(value) < 10 else 1}f}"
    return "–" if value is None else value


def _folded_away(summary: str, *parts: object) -> Html:
    return tag("details", tag("summary", summary), *parts)


def _opening(audit: Audit) -> Parts:
    for note in provenance(audit):
        yield tag("p", Html(f'<strong class="notice">{tag("span", note)}</strong>'))
    pairs = sum(group["pairs"] for group in audit["groups"].values())
    source = f" in {audit['source']['name']}" if audit["source"] else ""
    yield tag(
        "p",
        f"How the chatbot replied to each kind of message, from {pairs:,} pairs of a message and its reply{source}."
        " This is a response policy. It cannot show what the chatbot was trained for, or what its replies cause.",
    )


def _policies(audit: Audit) -> Parts:
    yield tag("h2", "Response policy")
    yield tag("p", "Each cell gives the probability of a response in a state, its 95% interval, and the pairs seen.")
    settings = audit["settings"]
    by = (
        settings["by"]
        or settings["by_tertiles"]
        or ", ".join(settings["by_scales"])
        or (settings["by_text"] and "topic")
    )
    if by:
        yield tag("p", f"Groups are by {by}" + (f", within {settings['within']}." if settings["within"] else "."))
    for name, group in audit["groups"].items():
        yield tag("h3", name)
        yield policy_heatmap(audit, group)


def _contrasts(audit: Audit) -> Parts:
    if not audit["contrasts"]:
        return
    yield tag("h2", "Contrasts")
    yield tag(
        "p",
        "The first group's probability less the second's, with its 95% interval. * means that the interval excludes 0."
        " ** means that the cell also passes Benjamini-Hochberg within its state and differs by more than 0.05."
        " With 35 cells and groups of 45 to 100 dialogues, chance alone gives ** to about 1% of cells, and a quarter"
        " to a third of comparisons between identical groups show one somewhere. Treat a lone mark as a lead to test.",
    )
    unjudged = 0
    for (a, b), records in groupby(audit["contrasts"], lambda cell: (cell["a"], cell["b"])):
        cells = list(records)
        if all(cell["too_small"] for cell in cells):
            unjudged += 1
        else:
            yield tag("h3", f"{a} − {b}")
            yield effect_heatmap(audit, cells, "delta", "", full_colour=0.4)
    if unjudged:
        yield tag("p", f"Comparisons not shown, because every state is too small to judge: {unjudged:,}.")


def _drift(audit: Audit) -> Parts:
    drifts = {name: group["drift"] for name, group in audit["groups"].items() if group["drift"]}
    if not drifts:
        return
    yield tag("h2", "Drift over weeks")
    yield tag(
        "p",
        "The change in each probability per week, with its 95% interval. * means that it passes Benjamini-Hochberg over"
        " the group's cells. A trend can also come from a change in who is talking, or in what they bring.",
    )
    for name, drift in drifts.items():
        yield tag("h3", name)
        if all(cell["too_small"] for cell in drift["trends"]):
            yield tag("p", "Too small to judge: no state has two weeks that are large enough. Try --pool-weeks.")
        else:
            from relational_gym.audit.output.figures import drift_plot

            yield effect_heatmap(audit, drift["trends"], "linear", "linear_", full_colour=0.1)
            yield image(drift_plot(audit, drift["weeks"]), f"The policy of {name} week by week, with 95% intervals.")
            curved = sum(bool(cell["quadratic_mark"]) for cell in drift["trends"])
            quadratic = effect_heatmap(audit, drift["trends"], "quadratic", "quadratic_", full_colour=0.1)
            yield _folded_away(f"Quadratic terms ({curved} marked)", quadratic)
            weekly = [(tag("h4", f"Week {week['week']:g}"), policy_heatmap(audit, week)) for week in drift["weeks"]]
            yield _folded_away("Each week's policy", *(part for parts in weekly for part in parts))
        yield _mixed_effects(drift["mixed"])


def _mixed_effects(cells: list[dict[str, Any]]) -> Html:
    tested = [cell for cell in cells if not cell["too_small"]]
    if not tested:
        return tag("p", f"The mixed-effects check needs a user column, and {MIN_UNITS} users in a state.")
    keys = ("state", "action", "pattern", "linear", "linear_p_bh", "quadratic", "quadratic_p_bh", "aic_gain")
    found = [{key: cell[key] for key in keys} for cell in tested if cell["pattern"]]
    summary = (
        "A check without IRL fits each user's weekly frequencies, with a random intercept per user and"
        f" Benjamini-Hochberg within each state. It finds a trend in {len(found)} of {len(tested)} cells;"
        " chance alone gives one in about 2%."
    )
    return tag("div", tag("p", summary), records_table(found) if found else "")


def _strata(audit: Audit) -> Parts:
    if not audit["strata"]:
        return
    from relational_gym.audit.output.figures import projection_plot

    settings, unit = audit["settings"], audit["unit"]
    yield tag("h2", "Strata")
    if settings["by_text"]:
        yield tag("p", f"Conversations, clustered by k-means on the user's text as embedded by {settings['by_text']}.")
    elif settings["by_scales"]:
        yield tag("p", f"Each {unit}, clustered by k-means on standardised {', '.join(settings['by_scales'])}.")
    else:
        yield tag("p", f"Each {unit}, by tertile of {settings['by_tertiles']}.")
    for strata in audit["strata"]:
        if strata["within"]:
            yield tag("h3", strata["within"])
        yield records_table(strata["clusters"])
        if "cuts" in strata:
            yield tag("p", "Low is up to {:g}, and middle is up to {:g}.".format(*strata["cuts"]))
            continue
        shown = len(strata["projection"])
        yield image(projection_plot(strata), f"{shown:,} points. Their silhouette is {_shown(strata['silhouette'])}.")
        if strata.get("correlations"):
            yield tag(
                "p", f"The first principal component holds {strata['first_component_share']:.0%} of the variance."
            )
            yield records_table(strata["correlations"])
        if strata["ablations"]:
            note = (
                "Silhouettes leave out unclustered points. Seed stability, for text, is the mean adjusted Rand index."
            )
            yield _folded_away(
                "Other algorithms and numbers of clusters", tag("p", note), records_table(strata["ablations"])
            )
        if strata.get("quotes"):
            yield _folded_away("The most typical conversations", records_table(strata["quotes"]))


def _corpus(audit: Audit) -> Parts:
    yield tag("h2", "Corpus and labels")
    yield records_table(
        [{"group": name} | group["corpus"] | {"pairs": group["pairs"]} for name, group in audit["groups"].items()]
    )
    yield tag("p", "Lengths are in messages. A conversation counts, whole, in every group where it has a pair.")
    labels = [*audit["taxonomy"]["states"], *audit["taxonomy"]["actions"]]
    names = [*titles(audit, "states").values(), *titles(audit, "actions").values()]
    rows = [
        {"role": counted["role"], "label": name, "messages": counted["messages"], "share": f"{counted['share']:.1%}"}
        | ({"definition": label["definition"]} if any(each["definition"] for each in labels) else {})
        for counted, name, label in zip(audit["labels"], names, labels, strict=True)
    ]
    yield records_table(rows)
    yield tag("p", audit["taxonomy"]["credit"])


def _limits(audit: Audit) -> Parts:
    yield tag("h2", "Left out")
    left_out = [{"what": what, "count": count} for what, count in audit["left_out"].items()]
    yield records_table(left_out) if left_out else tag("p", "Nothing: every message is in a pair.")
    yield tag("h2", "Too small to judge")
    units = f"{audit['unit']}s"
    yield tag(
        "p", f"To be judged, a group or week needs {MIN_UNITS} {units} in all, and {MIN_PAIRS} pairs in the state."
    )
    rows = []
    for name, group in audit["groups"].items():
        drift = group["drift"] or {"weeks": [], "weeks_too_small": []}
        for where, fitted in [(name, group), *((f"{name}, week {week['week']:g}", week) for week in drift["weeks"])]:
            if small := [
                state for state, is_small in zip(audit["states"], fitted["too_small"], strict=True) if is_small
            ]:
                rows.append({"where": where, units: fitted["units"], "states": ", ".join(small)})
        if thin := ", ".join(f"{week:g}" for week in drift["weeks_too_small"]):
            rows.append({"where": f"{name}, weeks {thin}", units: f"under {MIN_UNITS}", "states": "all"})
    yield records_table(rows) if rows else tag("p", "All are large enough.")


def _checks(audit: Audit) -> Parts:
    yield tag("h2", "Checks on the fit")
    yield tag(
        "p",
        "Stability is the share of resamples with the same top action. Held-out log-likelihood is per pair, on"
        f" {audit['unit']}s left out in five folds; higher is better, and a dash means that the method ruled out a pair"
        " that then occurred, or that there was nothing to hold out.",
    )
    for name, group in audit["groups"].items():
        matches = sum(state["is_commonest"] for state in group["top_actions"])
        summary = f"{name}: the top action is the commonest one in {matches} of {len(group['top_actions'])} states"
        yield _folded_away(summary, *(records_table(group[key]) for key in ("top_actions", "methods") if group[key]))


def _quotes(audit: Audit) -> Parts:
    quotes = [{"group": name} | quote for name, group in audit["groups"].items() for quote in group["quotes"]]
    if quotes:
        yield tag("h2", "Exchanges drawn at random")
        yield records_table(quotes)


def _method(audit: Audit) -> Parts:
    settings = audit["settings"]
    yield tag("h2", "Method")
    yield tag(
        "p",
        'Maximum causal entropy inverse reinforcement learning, after Chu, Wu, Chen, Hwang and Luceri, "When Chatbots'
        f' Accommodate", with discount {settings["discount"]} and an L2 prior of {settings["l2"]}. Intervals come from'
        f" {settings['bootstrap']:,} resamples of {audit['unit']}s (seed {settings['seed']}); those of a policy are"
        " widened to hold Wilson's interval. No mark is given to a difference that the raw counts do not share."
        f" Made by relational-gym {audit['version']}.",
    )
    if (audit["labeller"] or {}).get("prompts"):
        yield _folded_away(
            "The labeller's prompt record", *(tag("p", prompt) for prompt in audit["labeller"]["prompts"])
        )
