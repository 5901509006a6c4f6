/* Checking and printing bytecode, both by the operands that each opcode has. */
#include "vm/code.h"

enum { WRITES_A = 1, READS_B = 2, READS_C = 4, JUMPS = 8, CALLS = 16 };

static const struct {
    const char *name;
    int operands;
} opcodes[TL_OPCODE_COUNT] = {
    [TL_OPCODE_CALL] = {"call", CALLS},
    [TL_OPCODE_REGION] = {"region", CALLS | JUMPS},
    [TL_OPCODE_MOVE] = {"move", WRITES_A | READS_B},
    [TL_OPCODE_COPY] = {"copy", WRITES_A | READS_B},
    [TL_OPCODE_COPY_SCALAR] = {"copy_scalar", WRITES_A | READS_B},
    [TL_OPCODE_RELEASE] = {"release", WRITES_A},
    [TL_OPCODE_JUMP] = {"jump", JUMPS},
    [TL_OPCODE_JUMP_UNLESS] = {"jump_unless", READS_B | JUMPS},
    [TL_OPCODE_LOOP_ENTER] = {"loop_enter", WRITES_A | READS_B | READS_C | JUMPS},
    [TL_OPCODE_LOOP_NEXT] = {"loop_next", WRITES_A | READS_B | READS_C | JUMPS},
    [TL_OPCODE_UNIT] = {"unit", JUMPS},
    [TL_OPCODE_POLL] = {"poll", 0},
    [TL_OPCODE_RETURN] = {"return", READS_B},
#define SCALAR_OPCODE(opcode, name, ...)                                                           \
    [TL_OPCODE_##opcode] = {name, WRITES_A | READS_B | READS_C},
    TL_SCALAR_OPCODES(SCALAR_OPCODE)};

static bool is_readable(const tl_code *code, int32_t r) {
    return r >= 0 && r < code->register_count;
}
static bool is_writable(const tl_code *code, int32_t r) {
    return r >= code->constant_count && is_readable(code, r);
}

static bool site_is_sound(const tl_code *code, const tl_call_site *call) {
    const tl_site *site = &call->site;
    bool sound = site->arg_count == call->node->input_count &&
                 tl_callee_accepts(site->callee, site->arg_count, site->result_count);
    for (int i = 0; i < call->operand_count; i++)
        sound &= call->operands[i].position < site->arg_count &&
                 is_readable(code, call->operands[i].source);
    for (int i = 0; i < site->result_count; i++) sound &= is_writable(code, call->first_result + i);
    for (int i = 0; i < call->release_count; i++) sound &= is_writable(code, call->releases[i]);
    return sound;
}

static bool instruction_is_sound(const tl_code *code, const tl_instruction *instruction) {
    int operands = opcodes[instruction->opcode].operands;
    if (operands & WRITES_A && !is_writable(code, instruction->a)) return false;
    if (operands & READS_B && !is_readable(code, instruction->b)) return false;
    if (operands & READS_C && !is_readable(code, instruction->c)) return false;
    if (operands & JUMPS &&
        (instruction->target < 0 || instruction->target >= code->instruction_count))
        return false;
    if (operands & CALLS)
        return instruction->b >= 0 && instruction->b < code->site_count &&
               site_is_sound(code, &code->sites[instruction->b]);
    if (instruction->opcode == TL_OPCODE_MOVE || instruction->opcode == TL_OPCODE_RETURN)
        return is_writable(code, instruction->b);
    if (instruction->opcode == TL_OPCODE_FLOOR_DIV_INT || instruction->opcode == TL_OPCODE_MOD_INT)
        return instruction->c < code->constant_count && code->constants[instruction->c].i != 0;
    return true;
}

tl_status tl_verify_code(const tl_code *code, tl_error *err) {
    for (int at = 0; at < code->instruction_count; at++)
        if (!instruction_is_sound(code, &code->instructions[at]))
            return tl_fail(err, TL_ERR_INTERNAL, "instruction %d of the bytecode is unsound", at);
    if (code->instructions[code->instruction_count - 1].opcode == TL_OPCODE_RETURN) return TL_OK;
    return tl_fail(err, TL_ERR_INTERNAL, "the bytecode does not end in a return");
}

static void print_register(tl_text *text, const tl_code *code, int32_t r) {
    tl_text_printf(text, " %c%d", r < code->constant_count ? 'k' : 'r', r);
}

static void print_site(tl_text *text, const tl_code *code, const tl_call_site *call) {
    tl_text_put(text, " ");
    tl_print_callee_name(text, call->site.callee);
    const tl_call_operand *operand = call->operands;
    for (int i = 0; i < call->site.arg_count; i++) {
        if (tl_input(call->node, i)->is_constant) tl_text_put(text, " k");
        else print_register(text, code, operand++->source);
    }
    if (call->site.result_count > 0) tl_text_put(text, " ->");
    for (int i = 0; i < call->site.result_count; i++)
        print_register(text, code, call->first_result + i);
    if (call->release_count > 0) tl_text_put(text, "; release");
    for (int i = 0; i < call->release_count; i++) print_register(text, code, call->releases[i]);
}

void tl_print_bytecode(tl_text *text, const tl_compiled_method *method) {
    const tl_code *code = method->code;
    if (!code) {
        tl_print_unsupported(text, method);
        return;
    }
    tl_text_printf(text, "%s: %d constants, %d parameters, %d registers\n", method->method->name,
                   code->constant_count, code->parameter_count, code->register_count);
    for (int at = 0; at < code->instruction_count; at++) {
        const tl_instruction *instruction = &code->instructions[at];
        int operands = opcodes[instruction->opcode].operands;
        tl_text_printf(text, "%5d  %s", at, opcodes[instruction->opcode].name);
        if (operands & WRITES_A) print_register(text, code, instruction->a);
        if (operands & READS_B) print_register(text, code, instruction->b);
        if (operands & READS_C) print_register(text, code, instruction->c);
        if (operands & CALLS) print_site(text, code, &code->sites[instruction->b]);
        if (operands & JUMPS) tl_text_printf(text, " @%d", instruction->target);
        tl_text_put(text, "\n");
    }
}
