"""The operators that we emit for nodes without a schema, and in code of our own."""

CONTAINERS = {
    "prim::ListConstruct": "prim::ListConstruct(...) -> t[]",
    "prim::ListUnpack": "prim::ListUnpack(t[] list) -> ...",
    "prim::TupleConstruct": "prim::TupleConstruct(...) -> Any",
    "prim::TupleUnpack": "prim::TupleUnpack(Any tup) -> ...",
    "prim::DictConstruct": "prim::DictConstruct(...) -> Any",
}
SYNONYMS = {"prim::abs(Tensor x) -> Tensor": "aten::abs(Tensor self) -> Tensor"}
GET_ATTR = "prim::GetAttr(Any object, str name) -> Any"
SET_ATTR = "prim::SetAttr(Any(a!) object, str name, Any value) -> ()"
CREATE_OBJECT = "prim::CreateObject(str class_name) -> Any"
IS_INSTANCE = "prim::isinstance(Any value, Any type) -> bool"
# What aten::arange means since PyTorch 2.14, which counts int64 steps between untruncated bounds.
FRACTIONAL_ARANGE = "tl::fractional_arange"
IS_TUPLE = "tl::is_tuple(Any value) -> bool"
REFUSE = "tl::refuse(str message) -> ()"
RAISE = "prim::RaiseException(str msg, str? cls=None) -> ()"
FORMAT = "aten::format(str self, ...) -> str"
IS_NOT = "aten::__isnot__(t1 self, t2 obj) -> bool"
OR = "aten::__or__.bool(bool a, bool b) -> bool"
INTS_EQUAL = "aten::eq.int(int a, int b) -> bool"
STRINGS_EQUAL = "aten::eq.str(str a, str b) -> bool"
NOT = "aten::__not__(bool self) -> bool"
