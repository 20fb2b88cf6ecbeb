"""A Griffe extension that keeps parameters together if a docstring describes them together.

Griffe would give each of ``features, drop`` its own copy of their one description.
"""

from itertools import groupby

from griffe import DocstringSectionAttributes, DocstringSectionParameters, Extension


class SharedEntries(Extension):
    def on_object(self, *, obj, **kwargs):
        for section in obj.docstring.parsed if obj.docstring else []:
            if isinstance(section, DocstringSectionParameters | DocstringSectionAttributes):
                runs = groupby(section.value, key=lambda entry: entry.description)
                section.value = [merged(list(entries)) for _, entries in runs]


def merged(entries):
    """One entry with all the names. Their types and defaults may differ, so it shows neither."""
    if len(entries) == 1:
        return entries[0]
    names = ", ".join(entry.name for entry in entries)
    return type(entries[0])(names, description=entries[0].description)
