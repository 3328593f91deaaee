"""Restates places in a trace for the GPU experiments, which never see the analysis."""

from __future__ import annotations

from dataclasses import replace

from streamlint import diagnostics
from streamlint.analysis.domain.frames import Site
from streamlint.analysis.domain.trace import HOST, Access, Via


def site(place: Site, name: str = "", *, on_host: bool = False) -> diagnostics.Site:
    callers = [(outer.module.source.path, outer.span) for outer in list(place.outward())[1:] if outer.node.end]
    return diagnostics.Site(place.module.source.path, place.span, name, on_host, tuple(reversed(callers)))


def access(event: Access) -> diagnostics.Site:
    name = event.spelling.text if event.spelling else event.storage.name
    return replace(site(event.site, name, on_host=event.stream is HOST), by_caller=event.via is Via.CALLER)
