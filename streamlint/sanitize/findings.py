"""Words an observation as a finding."""

from __future__ import annotations

from collections.abc import Iterator

from streamlint.diagnostics import Confirmation, Diagnostic, Fix, Label, Role
from streamlint.sanitize.observations import End, Observation, Place

MOST_CALLERS = 3
LONGEST_QUOTE = 48
WAIT = "make {second} wait for {first} before this"
SYNCHRONIZE = "make the host wait first, such as with `synchronize()` on an event recorded after the copy"
RECORD = "call `record_stream` with {first}, or keep the tensor until that use is over"
WORDING = {
    "STL102": ("the stream that {quote} makes current is never switched back", "use `with torch.cuda.stream(...)`"),
    "STL105": (
        "{quote} builds a stream context and drops it, so nothing is switched",
        "enter it in a `with` of its own",
    ),
    "STL106": ("control leaves this block while {first} is still current", "leave the block before `yield` or `await`"),
    "STL201": ("{quote} may use memory on {second} before {first} has written it", WAIT),
    "STL201 fresh": ("{quote} writes new memory on {second} while {first} may still use it for a freed tensor", WAIT),
    "STL202": ("{quote} may use memory on {second} before {first} has written it", WAIT),
    "STL203": ("{quote} overwrites memory on {second} while {first} may still read it", WAIT),
    "STL204": ("{quote} may use pinned memory on the host before its download has arrived", SYNCHRONIZE),
    "STL205": ("{quote} overwrites pinned memory while its upload may be in flight", SYNCHRONIZE),
    "STL205 changed": ("the host changes the source of {quote} while the upload may be in flight", SYNCHRONIZE),
    "STL206": ("{quote} races with {first}, since the wait before it orders nothing", WAIT),
    "STL207": ("{quote} uses the memory of an asynchronous collective that was not waited for", "call `wait()` first"),
    "STL208": ("this capture ends with a stream that was never joined", "make the capturing stream wait for it"),
    "STL301": ("memory that {quote} uses on {first} is freed and handed out again", RECORD),
    "STL302": ("memory that {quote} uses on {first} is handed out again: `record_stream` names its owner", RECORD),
    "STL403": ("{quote} on {second} races with {first}", "hand the library torch's current stream"),
    "STL601": ("the graph is replayed after a tensor that {quote} captured was freed", "keep it, and `copy_` into it"),
    "STL602 never replayed": ("{quote} reads a graph's output before any replay", "replay the graph first"),
    "STL602 overwritten": ("{quote} reads a graph's output that later replays overwrote", "`clone()` it after each"),
    "STL603": ("{quote} makes the host wait during a graph's capture", "keep the value on the device"),
}
CONTEXT = {
    "allocated": "allocated here",
    "released": "freed here",
    "recorded": "names the stream that allocated it",
    "futile wait": "this wait orders nothing",
    "first switch": "{first} became current here",
    "second switch": "{second} became current here",
    "replayed": "the latest replay",
    "captured": "the capture begins here",
}
OTHER_ENDS = {
    "STL102": ("switched here", "this does not switch back"),
    "STL105": ("never entered", ""),
    "STL106": ("switched here", "runs on that stream"),
    "STL208": ("the capture begins here", ""),
    "STL601": ("captured here", "replayed here"),
    "STL602": ("each replay writes it", "read here"),
    "STL603": ("waits here", ""),
}


def finding_for(observation: Observation) -> Diagnostic:
    first, second = observation.first, observation.second
    is_at_second = (observation.family == "race" and observation.variant != "changed") or observation.code == "STL602"
    main = second if second and is_at_second else first
    names = {"first": _stream(first), "second": _stream(second or first), "quote": _quote(main.place)}
    message, advice = WORDING.get(f"{observation.code} {observation.variant}") or WORDING[observation.code]
    captions = OTHER_ENDS.get(observation.code) or _captions(observation)
    roles: tuple[Role, Role] = ("producer", "consumer")
    related = [
        Label(end.place.spot.path, end.place.spot.span, caption, role)
        for end, caption, role in zip((first, second), captions, roles, strict=True)
        if end and end is not main
    ]
    related += [
        Label(place.spot.path, place.spot.span, CONTEXT[name].format(**names))
        for name, place in observation.context.items()
    ]
    related += _calls([end.place for end in (first, second) if end])
    return Diagnostic(
        observation.code,
        message.format(**names),
        main.place.spot.path,
        main.place.spot.span,
        label=captions[main is not first],
        related=tuple(dict.fromkeys(related)),
        fix=Fix(advice.format(**names)),
        confirmation=confirmation_for(observation),
    )


def confirmation_for(observation: Observation) -> Confirmation:
    first, second = observation.first, observation.second
    if second and observation.family == "race":
        detail = f"Nothing ordered {_action(second)} after {_action(first)}"
    elif second and observation.variant == "spared":
        detail = f"Nothing ordered {_action(second)} after {_action(first)}, though it got other memory this time"
    elif second and observation.family == "reuse":
        detail = f"The memory was handed out again, and nothing ordered {_action(second)} after {_action(first)}"
    elif observation.family == "state":
        detail = f"The switch at {_position(first.place)} was never undone"
    elif second and observation.code == "STL106":
        detail = f"{_position(second.place)} ran on {first.stream} while the block was suspended"
    else:
        detail = f"It happened at {_position((second or first).place)}"
    detail += f", in {observation.test}" if observation.test else ""
    return Confirmation("observed", detail + (f", on rank {observation.rank}." if observation.rank else "."))


def why_unsure(observation: Observation) -> str:
    if observation.unsure == "native":
        place = observation.context.get("native")
        return "native code may order them" + (f" (see {_position(place)})" if place else "")
    return "it is not known which elements each touches"


def describe_unsure(observation: Observation) -> str:
    second = observation.second or observation.first
    return f"not judged: {_action(observation.first)} and {_action(second)}; {why_unsure(observation)}"


def _captions(observation: Observation) -> tuple[str, str]:
    first, second = observation.first, observation.second or observation.first
    captions = [f"{'written' if end.writes else 'read'} on {_stream(end)}" for end in (first, second)]
    if observation.variant == "changed":
        return captions[0], "changed by the time of this call"
    if observation.variant == "fresh":
        return f"the memory's earlier tensor is {captions[0]}", captions[1]
    return captions[0], f"the same memory is {captions[1]}" if observation.family == "reuse" else captions[1]


def _calls(places: list[Place]) -> Iterator[Label]:
    """The calls that lead to each end, a line once, up to the first that leads to both."""
    seen = {(place.spot.path, place.spot.span.line) for place in places}
    for place in places:
        for caller in place.callers[:MOST_CALLERS]:
            is_common = len(places) > 1 and all(caller in other.callers for other in places)
            if (line := (caller.path, caller.span.line)) not in seen:
                seen.add(line)
                target = "both" if is_common else f"line {place.spot.span.line}"
                yield Label(caller.path, caller.span, f"leads to {target}", "call")
            if is_common:
                break


def _stream(end: End) -> str:
    if end.source == "collective":
        return "the collective's stream"
    return f"{end.source}'s stream ({end.stream})" if end.source else end.stream


def _action(end: End) -> str:
    return f"the {'write' if end.writes else 'read'} at {_position(end.place)} on {_stream(end)}"


def _position(place: Place) -> str:
    within = f" (inside {place.within.path}:{place.within.span.line})" if place.within else ""
    return f"{place.spot.path}:{place.spot.span.line}{within}"


def _quote(place: Place) -> str:
    text = place.spot.text
    return f"`{text}`" if 0 < len(text) <= LONGEST_QUOTE else "this line"
