"""Converts spelled-out numbers to digits, in English and in Czech without accents."""

import re

_ENGLISH = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety""".split()
_CZECH = """nula jeden|jedna|jedno|jednu|jednou|jednim|jedne dva|dve|dvou|dvema tri|trech|tremi
    ctyri|ctyr|ctyrmi pet|peti sest|sesti sedm|sedmi osm|osmi devet|deviti deset|deseti jedenact
    dvanact trinact ctrnact patnact sestnact sedmnact osmnact devatenact dvacet tricet ctyricet padesat
    sedesat sedmdesat osmdesat devadesat""".split()
_VALUES = (*range(20), *range(20, 100, 10))
_ENGLISH_WORDS = dict(zip(_ENGLISH, _VALUES, strict=True)) | {"hundred": 100, "thousand": 1000}
_CZECH_WORDS = {
    **{form: value for forms, value in zip(_CZECH, _VALUES, strict=True) for form in forms.split("|")},
    **dict.fromkeys(("sto", "ste", "sta", "set"), 100),
    **dict.fromkeys(("tisic", "tisice"), 1000),
}
_WORDS = _ENGLISH_WORDS | _CZECH_WORDS
_ANY = "|".join(sorted(_WORDS, key=len, reverse=True))
_SPELLED_NUMBER = re.compile(
    rf"(?i)\b(?:{_ANY})(?:(?:[ -]|(?<=hundred) and |(?<=thousand) and )(?:{_ANY})\b){{0,8}}\b"
)
_ALSO_ENGLISH = ("pet", "set", "ste", "sta")
"""Czech numerals that could be English words. They are not converted when they occur alone."""


def _value(found: re.Match[str]) -> str:
    words = [word for word in re.findall(r"\w+", found[0].lower()) if word in _WORDS]
    if words[0] in _ENGLISH_WORDS:
        words = [word for word in words if word in _ENGLISH_WORDS]
    elif len(words) == 1 and words[0] in _ALSO_ENGLISH:
        return found[0]
    total = group = 0
    for value in map(_WORDS.__getitem__, words):
        if value == 1000:
            total, group = total + (group or 1) * 1000, 0
        else:
            group = (group or 1) * 100 if value == 100 else group + value
    return str(total + group)


def with_digits(text: str) -> str:
    return _SPELLED_NUMBER.sub(_value, text)
