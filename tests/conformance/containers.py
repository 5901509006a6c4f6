"""Lists and strings that grow in place, and dicts from which much is removed."""

from torch import nn

from .registry import case


@case(lambda: [(0,), (1,), (200,)])
def joining_leaves_other_holders_alone(count: int):
    items, text = [0], "a"
    kept_lists, kept_texts = [items], {text: 0}
    for i in range(count):
        items = items + [i]
        text += str(i)
        if i % 37 == 0:
            kept_lists.append(items)
            kept_texts[text] = i
    return items + items, text + text, kept_lists, kept_texts


@case(lambda: [(30,)])
def a_grown_string_is_another_key(count: int):
    table = {"ab": 1, "abbb": 2}
    text, found = chr(97), [0]
    for _ in range(count):
        found.append(table.get(text, 0))
        text += "b"
    return found


@case(lambda: [("a",), ("b",), ("c",)])
class JoiningLeavesAttributesAlone(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.text = ["start"], "start"

    def forward(self, word: str):
        words, text = self.words, self.text
        self.words = self.words + [word]
        self.text += word
        return words + [word], text + "!", self.words, self.text


@case(lambda: [(3000, 7, 0), (3000, 300, 48), (500, 2000, 20)])
def dict_keeps_its_order_through_removals(steps: int, keys: int, shift: int):
    table = {-1: 0}
    seed, evicted = 1, [0]
    for step in range(steps):
        seed = seed * 48271 % 2147483647
        key = seed % keys << shift
        if step % 5 == 0 and len(table) > 0:
            evicted.append(table.popitem()[0])
        if key in table and step % 3 == 0:
            del table[key]
        else:
            table[key] = table.pop(key, 0) + 1
    return table, evicted
