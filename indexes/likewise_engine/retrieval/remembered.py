"""The words of a vocabulary that were found to be like a text, kept for later inputs, since words repeat.

Each thread has its own. An answer is what a new search would find, so no input depends on another.
"""

from likewise_engine.runtime.arrays import Hash, Record
from likewise_engine.runtime.intrinsics import mix, slot_of, u64
from likewise_engine.runtime.jit import inlined

_SLOTS, _MOST_WORDS = 1 << 14, 8
REMEMBERED_FIELDS = [
    ("vocabulary", "i8"),  # a number for the one being searched, which no other has had
    ("questions", "u8", _SLOTS),
    ("answers", "i4", (_SLOTS, _MOST_WORDS)),  # words, and then -1
    ("answer_ranks", "f4", (_SLOTS, _MOST_WORDS)),
]
SPELT, RESEMBLING, SOUNDING = range(3)


@inlined
def question_about(memory: Record, text: Hash, way: int, most: int, setting: int) -> Hash:
    """`setting` is all else that the answer depends on, in up to 16 bits."""
    return mix(mix(text) + u64(memory.vocabulary << 22 | setting << 6 | most << 2 | way))


@inlined
def recall(memory: Record, question: Hash, near: Record) -> bool:
    """Whether the answer is known. It is then the choice of `near`."""
    slot = slot_of(question, _SLOTS)
    if memory.questions[slot] != question:
        return False
    count = 0
    while count < _MOST_WORDS and memory.answers[slot, count] >= 0:
        near.choice[count], near.rank[count] = memory.answers[slot, count], memory.answer_ranks[slot, count]
        count += 1
    near.chosen = count
    return True


@inlined
def remember(memory: Record, question: Hash, near: Record) -> None:
    if near.chosen <= _MOST_WORDS:
        slot = slot_of(question, _SLOTS)
        memory.questions[slot] = question
        for at in range(_MOST_WORDS):
            memory.answers[slot, at] = near.choice[at] if at < near.chosen else -1
            memory.answer_ranks[slot, at] = near.rank[at]
