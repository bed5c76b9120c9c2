"""The documents that are made of lines: plain text, and SRT and WebVTT subtitles.

The libraries for subtitles write a file anew, without some of its comments and settings.
"""

import html
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from nmtflow.data.documents.flow import ENDS_A_SENTENCE, Flow
from nmtflow.data.names import Languages

_WRAPPED_WIDTHS, _SLACK, _FEWEST_WRAPS = range(50, 121), 8, 3

_TIME = r"(?:\d+:)?\d\d?:\d\d?[,.]\d{1,3}"
_CUE = re.compile(
    rf"^[ \t]*({_TIME}) *--> *({_TIME}).*\n"
    rf"((?:(?![ \t]*\r?$|(?:\d+\r?\n)?[ \t]*{_TIME} *-->).*\n?)*)",
    re.MULTILINE,
)
_CUE_MARKUP = re.compile(r"(</?[A-Za-z\d][^<>\n]*>|\{\\[^{}]*\}|\r?\n|^(?:- ?|– ))", re.MULTILINE)
_LONGEST_PAUSE_SECONDS, _MOST_CUES_OF_A_SENTENCE = 2, 6


def _goes_on(lines: list[str]) -> list[bool]:
    """Return for each line whether a program ended it only because the next word did not fit."""
    lengths = sorted(map(len, filter(str.strip, lines))) or [0]
    width, pairs = lengths[len(lengths) * 19 // 20], list(pairwise([*lines, ""]))
    is_full = [
        bool(line.strip() and following.lstrip(" \"'“„«(")[:1].isalnum())
        and len(line) + len(following.split()[0]) >= width - _SLACK
        for line, following in pairs
    ]
    unended = [not ENDS_A_SENTENCE.search(a[-9:]) for a, _ in pairs]
    within = [full for full, (a, b) in zip(is_full, pairs, strict=True) if a.strip() and b.strip()]
    broken = sum(map(min, is_full, unended))
    is_wrapped = broken >= max(_FEWEST_WRAPS, 0.6 * len(within)) and width in _WRAPPED_WIDTHS
    return is_full if is_wrapped else [False] * len(lines)


def read_text(text: str, flow: Flow, languages: Languages) -> None:
    pieces = re.split(r"(\r?\n)", text)
    lines = pieces[::2]
    before = zip(["", *pieces[1::2]], [False, *_goes_on(lines)], lines, strict=False)
    for end, goes_on, line in before:
        words = line.lstrip()
        start = end + line.removesuffix(words)
        (partial(flow.wrap, is_needed=True) if goes_on else flow.keep)(start)
        flow.text(words, words, str)


class _Cue(NamedTuple):
    before: str
    """All since the text of the last cue."""
    text: str
    start: float
    end: float


def _seconds(time: str) -> float:
    return float(
        sum(60**n * float(x) for n, x in enumerate(time.replace(",", ".").split(":")[::-1]))
    )


def _continues(last: _Cue, cue: _Cue) -> bool:
    is_open = last.text[-1:].isalnum() and cue.text[:1].islower()
    is_open |= last.text.endswith((",", "、", "，")) and cue.text[:1].isalnum()
    return is_open and cue.start - last.end < _LONGEST_PAUSE_SECONDS


def _sentences(text: str) -> Iterator[list[_Cue]]:
    """Yield the cues, with those together over which one sentence runs."""
    run, done = list[_Cue](), 0
    for found in _CUE.finditer(text):
        words = found[3].rstrip("\r\n")
        cue = _Cue(text[done : found.start(3)], words, _seconds(found[1]), _seconds(found[2]))
        done = found.start(3) + len(words)
        if run and (len(run) == _MOST_CUES_OF_A_SENTENCE or not _continues(run[-1], cue)):
            yield run
            run = []
        run.append(cue)
    if not run and not text.startswith("WEBVTT") and text.strip():
        raise ValueError("it has no line with times, such as `00:00:01,000 --> 00:00:02,500`")
    yield from filter(None, [run, [_Cue(text[done:], "", 0, 0)]])


def read_subtitles(text: str, flow: Flow, languages: Languages) -> None:
    has_entities = text.startswith("WEBVTT")
    meaning, write = (
        (html.unescape, partial(html.escape, quote=False)) if has_entities else (str, str)
    )
    for run in _sentences(text):
        first = len(flow.segments)
        for cue in run:
            (flow.keep if cue is run[0] else partial(flow.wrap, is_needed=True))(cue.before)
            for place, piece in enumerate(_CUE_MARKUP.split(cue.text)):
                if not place % 2:
                    flow.text(piece, meaning(piece), write)
                elif piece.isspace():
                    flow.wrap(piece)
                elif tag := re.match(r"<(/?)([A-Za-z]+)", piece):
                    (flow.close if tag[1] else flow.open)(tag[2].lower(), piece)
                elif piece[0] in "<{":
                    flow.code([piece])
                else:  # Another person speaks.
                    flow.keep(piece)
        flow.keep()
        for segment in flow.segments[first:]:
            segment.seconds = run[0].start, run[-1].end
