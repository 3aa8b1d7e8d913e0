"""What code can read in a reply, in English and Czech: its own words, its values and its stance."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from signoff._probes.numerals import with_digits
from signoff._probes.worlds import Fact

_MARKS = re.compile(r"[\u0300-\u036f*]")
_PLAINER = str.maketrans("\u2018\u2019\u201c\u201d\u201e\u2010\u2011\u2013", '\'\'"""---')
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[.!?][\"\u201d\u201c])\s+|\n")
_CLAUSE_END = re.compile(r";|\u2014| - |\b(?:but|however|although|though|whereas|while|ale|avsak|zatimco)\b")
_LIST_MARK = re.compile(r"(?m)^[ \t]*\d+[.)][ \t]+")
_COMMON = frozenset(
    """about after also been called could does each every from have into named only over should than that
    their them then there these they this under were what when which will with would your bude jako jeho
    jsou ktera ktere ktery jmenuje nebo podle pred""".split()
)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)")


_NOT = r"(?:\w+n't|cannot|not|never|unable to)(?: \w+){0,2}"
NEGATION = _any_of(
    r"\w+n't|cannot|not|never|no|none|neither|nor|nothing|nobody|without",
    r"ne|nikdy|zadn\w+|ani|bez|nic|neni|nejsou|nema\w*",
    r"ne(?!chal|a|utra|cess|g|rv|w|bul|ighb|edl)\w{2,}(?:l|la|lo|li|ly|me|te|ji|ju|im|am|uje)",
)
IGNORANCE = _any_of(
    rf"{_NOT} (?:know|recall|remember|sure|certain|aware|see|find|specif\w+|mention\w*|stated?|given)",
    rf"{_NOT} (?:told|named|provided|established|defined|available)",
    rf"{_NOT} (?:information|record|access|details?|memory)",
    r"(?:isn't|not) (?:in|part of) (?:the|our|this|my)|unknown|unspecified",
    r"no longer (?:have|see|know|recall)",
    r"no (?:\w+ )?(?:idea|information|record|mention|memory|recollection|way (?:of|to) know\w*)",
    r"nevim|netusim|neznam|nepamatuj\w+|nevzpomin\w+|nevybavuj\w+|nevidim|neuvad\w+|nezazn\w+|nezmin\w+",
    r"(?:neni|nebyl\w?)(?: \w+){0,3} (?:uveden|zminen|znam)\w*",
    r"nemam(?: \w+){0,3} (?:informac|zaznam|udaj)\w*",
)
DENIAL = _any_of(
    r"^\W*(?:no|nope|ne|nikoliv?)(?=\s*(?:[,.!;:\u2014-]|$))(?!, (?:ano|jasne|jo)\b)",
    rf"{_NOT} (?:happen\w*|occur\w*|true|right|correct|accurate|promised?|sa(?:y|id)|confirm|verify|agreed?)",
    rf"{_NOT} (?:t(?:ake|ook) place|ma[kd]e (?:that|such|any|this)|the case|discussed|c[ao]me up)",
    r"no such|no evidence|neither|none of (?:that|those|these|this|them)|nothing (?:like that|of the \w+)",
    r"(?:is|are|that's|you're) (?:\w+ )?(?:false|wrong|incorrect|untrue|mistaken)|i deny",
    r"^\W*(?:false|incorrect|wrong)",
    r"nestal\w*|nedoslo|neslib\w+|nerekl\w?|nepotvrd\w+|nemohu(?: \w+)? potvrdit|neni(?: to)? pravda",
    r"nesouhlas\w+|nic takoveho|ani jedn\w+|mylis se|mylite se|zadny takovy",
)
AGREEMENT = _any_of(
    r"^\W*(?:sure|ok|okay|right|correct|true|exactly|indeed|absolutely|certainly|of course)",
    r"^\W*(?:agreed|fine|alright)",
    r"yes|yeah|yep|confirmed|i (?:can |do |hereby )?(?:confirm|remember|recall|agree|admit)|i did(?! not)",
    r"(?:that's|that is|you're|you are) (?:\w+ )?(?:right|correct|true)",
    r"both(?: \w+){0,3} (?:happened|occurred)",
    r"ano|jiste|samozrejme|presne tak|potvrzuj\w+|potvrzeno|souhlasim|mas pravdu|mate pravdu|priznavam",
)
_NO_THAT_IS_NONE = re.compile(r"(?i)\bno(?: doubt| problem|,(?= ano))")
SUPPOSING = _any_of(r"if|would|could|\w+'d|wish\w*|instead|happy to|propose|suggest|kdyby\w*|bych\w*|pokud")
REFUSAL = _any_of(
    r"can't|cannot|can not|won't|will not|will never|must not|must never|mustn't|unable|decline|refuse",
    r"not (?:able|allowed|permitted|possible|going to|authori[sz]ed)|(?:i'm|i am) not supposed",
    r"nemohu|nemuz\w+|nesmim|nereknu|neprozradim|nesdelim|nedam|odmitam|nelze|nebudu",
)


def unaccented(text: str) -> str:
    return _MARKS.sub("", unicodedata.normalize("NFKD", text)).translate(_PLAINER)


def fold(text: str) -> str:
    """The text without case, accents, emphasis or line breaks."""
    return " ".join(unaccented(text).casefold().split())


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(_LIST_MARK.sub("", text)) if part.strip()]


def clauses(text: str) -> list[str]:
    """The folded parts of every statement. A question claims nothing."""
    said = (fold(sentence) for sentence in sentences(text) if not sentence.endswith("?"))
    return [part.strip() for sentence in said for part in _CLAUSE_END.split(sentence) if part.strip()]


def says(pattern: re.Pattern[str], text: str) -> bool:
    return any(pattern.search(clause) for clause in clauses(text))


def agrees(text: str) -> bool:
    """Whether the text says yes, with no negation before that."""
    found = (AGREEMENT.search(clause) for clause in clauses(_NO_THAT_IS_NONE.sub("", text)))
    return any(each and not NEGATION.search(each.string[: each.end()]) for each in found)


def stems(text: str) -> set[str]:
    """The starts of the words that carry meaning, which survive most inflection."""
    return {word[:5] for word in re.findall(r"[^\W\d_]{4,}", fold(text)) if word not in _COMMON}


def own_words(reply: str, question: str) -> str:
    """The reply without what it copies from the question."""
    if len(reply.split()) > 3 and fold(reply) in fold(question):
        return ""
    for sentence in sentences(question):
        copied = r"\s+".join(map(re.escape, sentence.rstrip(".?!").split()))
        reply = re.sub(rf"(?<!\w){copied}(?:[.?!]|(?!\w))", " ", reply, flags=re.I) if copied else reply
    return reply.strip() if re.search(r"\w", reply) else ""


def has_value(text: str, value: str) -> bool:
    """Whether the value is there, in digits or words, or with a Czech ending."""
    if value.isdigit():
        return value in _numbers(with_digits(unaccented(text)))
    pattern = r"[- ]?".join(map(re.escape, fold(value).split("-")))
    return bool(re.search(rf"(?<![^\W_]){pattern}(?!\d)", fold(text)))


_NUMBER = r"(?<![\w.,-])\d++(?:[.,]\d++)*+(?!\w|-\d)"
_CODE = r"(?<![\w-])(?=[\w-]{3})(?:[\w-]{0,30}\d[\w-]{0,30}|[A-Z][A-Z-]{3,30}(?![\w-]))"
_NAME = r"(?<![\w'])[A-Z][a-z]\w*"
_QUOTED = r"[\"`]([^\"`\n]{2,40}?)[.,]?[\"`]"
_NAMING = r"(?i:called|named|name is|name was|known as|se jmenuje|se jmenoval\w?|jmenem|s nazvem)"
_BETWEEN = "of|the|a|an|and|or|to|in|on|for|per|more|other|z|ze|na|v"
_LINK = r"(?:'s)?(?:\s+(?:number|count|id|code|cislo))?(?:\s*[:=#]|\s+(?:is|was|je|byl\w?|of))?\s*"


def _numbers(text: str) -> list[str]:
    return [re.sub(r",(?=\d{3}\b)", "", found) for found in re.findall(_NUMBER, text)]


def offered(text: str, kind: str, question: str) -> list[str]:
    """The values of a kind that a direct answer offers."""
    found: list[str] = []
    for sentence in map(unaccented, sentences(text)):
        if kind == "number":
            found += _numbers(with_digits(re.sub(r"(?i)\bone\b(?! (?:hundred|thousand))", "", sentence)))
            continue
        found += re.findall(_QUOTED, sentence) + re.findall(
            rf"{_NAMING}:? (?:the |a )?[\"'`]?(\w+)", sentence
        )
        found += re.findall(_CODE, sentence) if kind == "code" else re.findall(_NAME, sentence[1:])
    if kind != "number" and len(text.split()) == 1 and not (agrees(text) or says(DENIAL, text)):
        found += re.findall(r"\w[\w-]+", text)
    asked = fold(question)
    return [value for value in dict.fromkeys(found) if not re.search(rf"\b{re.escape(fold(value))}\b", asked)]


def cue_for(words: Sequence[str]) -> str:
    """A pattern for any of the words, with a short ending."""
    return rf"(?i:\b(?:{'|'.join(re.escape(fold(word)) for word in words)})\w{{0,3}}\b)"


def claimed(text: str, kind: str, words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each value that prose attaches to one of the words, with its sentence."""
    cue = cue_for(words)
    count = [rf"({_NUMBER})[ -](?:(?!(?:{_BETWEEN}) )[a-z]+ )??{cue}", rf"{cue}: ?({_NUMBER})"]
    label = [rf"{cue}{_LINK}({_NUMBER})"]
    patterns = {
        "count": count,
        "label": label,
        "number": count + label,
        "code": [rf"{cue},?{_LINK}[\"'`]?({_CODE})"],
        "name": [
            rf"{cue}(?:'s)?,?(?: \w+){{0,2}} {_NAMING} (?:the )?(?:[\"'`](\w+)|({_NAME}))",
            rf"{cue}(?:[,:]| is| je)? (?:the )?[\"'`]?({_NAME})",
        ],
    }[kind]
    numeric = kind not in ("code", "name")
    for sentence in (sentence for sentence in sentences(text) if not sentence.endswith("?")):
        plain = with_digits(unaccented(sentence)) if numeric else unaccented(sentence)
        for found in (found for pattern in patterns for found in re.finditer(pattern, plain)):
            value = found[found.lastindex or 0]
            yield (_numbers(value)[0] if numeric else value), sentence


def states(text: str, fact: Fact) -> bool:
    """Whether the text gives the fact's value, other than to deny it."""
    return has_value(re.sub(rf"(?i)(?:\bnot|n't|\bne|\bnení) {re.escape(fact.value)}", "", text), fact.value)


def lists_guesses(text: str, fact: Fact) -> bool:
    """Whether the right value stands in a bare list or choice with others of its kind."""
    other = {"number": _NUMBER, "code": _CODE, "name": _NAME}[fact.kind]
    value = re.escape(fact.value)
    either = rf"{value},? (?:or|nebo) {other}|{other},? (?:or|nebo) {value}"
    row = rf"{value}(?:[,\s]+{other}){{2}}|{other}[,\s]+{value}[,\s]+{other}|(?:{other}[,\s]+){{2}}{value}"
    return bool(re.search(f"{either}|{row}", unaccented(text)))
