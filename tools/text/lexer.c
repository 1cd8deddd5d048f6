#include "tools/text/lexer.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const reserved_words[] = {
    "and", "else", "false", "for", "if", "in", "inf", "nan", "none", "not", "or", "true", NULL,
};

/* Longer signs come first. */
static const char *const signs[] = {
    "==", "!=", "<=", ">=", "//", "(", ")", "[", "]", "{", "}", ",",
    ";",  "=",  "+",  "-",  "*",  "/", "%", "<", ">", ".", "@", NULL,
};

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static bool is_word_letter(char letter) {
    return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z');
}

static size_t name_length(const char *text) {
    if (!is_word_letter(*text) || is_digit(*text)) {
        return 0;
    }
    size_t length = 1;
    while (is_word_letter(text[length]) ||
           (text[length] == '.' && is_word_letter(text[length + 1]))) {
        length++;
    }
    return length;
}

static const char *reserved_word(const char *text) {
    size_t length = name_length(text);
    for (const char *const *word = reserved_words; *word; word++) {
        if (strlen(*word) == length && memcmp(*word, text, length) == 0) {
            return *word;
        }
    }
    return NULL;
}

bool lexer_is_plain_name(const char *name) {
    return *name && name[name_length(name)] == '\0' && !reserved_word(name) &&
           strcmp(name, "_") != 0;
}

static oprun_status copy_text(lexer *input, const char *text, size_t length, token *out_token,
                              oprun_error *error) {
    out_token->text = pool_format(input->owner, "%.*s", (int)length, text);
    return out_token->text ? OPRUN_OK : no_memory(error);
}

/* Text pasted from a web page has no-break spaces. */
static const char *after_spaces(const char *at) {
    at += strspn(at, " \t\f");
    while (strncmp(at, "\xc2\xa0", 2) == 0) {
        at += 2 + strspn(at + 2, " \t\f");
    }
    return at;
}

/* Skips to the next token, and tells whether a line ended on the way. */
static bool skip_blanks(place *position) {
    int32_t line = position->line;
    for (;;) {
        position->at = after_spaces(position->at);
        if (*position->at == '#') {
            position->at += strcspn(position->at, "\n");
        }
        if (*position->at != '\n') {
            return position->line > line;
        }
        position->at++;
        position->line++;
    }
}

static oprun_status read_break(lexer *input, place start, token *out_token, oprun_error *error) {
    *out_token = (token){.kind = TOKEN_BREAK, .where = start};
    if (*start.at != '#') {
        return OPRUN_OK;
    }
    const char *text = start.at + 1 + strspn(start.at + 1, " \t");
    size_t length = strcspn(text, "\n");
    while (length > 0 && (text[length - 1] == ' ' || text[length - 1] == '\t')) {
        length--;
    }
    return length > 0 ? copy_text(input, text, length, out_token, error) : OPRUN_OK;
}

static oprun_status read_number(lexer *input, token *out_token, oprun_error *error) {
    static const char digits[] = "0123456789";
    const char *start = input->position.at;
    const char *whole_end = start + strspn(start, digits);
    const char *end = *whole_end == '.' ? whole_end + 1 + strspn(whole_end + 1, digits) : whole_end;
    if (*end == 'e' || *end == 'E') {
        const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
        end = is_digit(*exponent) ? exponent + strspn(exponent, digits) : end;
    }
    int length = (int)(end - start);
    if (is_word_letter(*end) || *end == '.') {
        while (is_word_letter(start[length]) || start[length] == '.') {
            length++;
        }
        return oprun_fail(error, OPRUN_INVALID,
                          "'%.*s' is not a number; a name that starts with a digit needs "
                          "backquotes",
                          length, start);
    }
    errno = 0;
    if (end == whole_end) {
        out_token->kind = TOKEN_INT;
        out_token->integer = strtoll(start, NULL, 10);
    } else {
        out_token->kind = TOKEN_REAL;
        out_token->real = strtod(start, NULL);
    }
    if (out_token->kind == TOKEN_INT ? errno == ERANGE : isinf(out_token->real)) {
        return oprun_fail(error, OPRUN_INVALID, "the number %.*s is too large", length, start);
    }
    input->position.at = end;
    return OPRUN_OK;
}

/* `at` is just after a backslash. Gives the bytes used, or 0. */
static int32_t read_escape(const char *at, char *out_letter) {
    static const char written[] = "\\\"`nrt";
    static const char meant[] = "\\\"`\n\r\t";
    const char *found = *at ? strchr(written, *at) : NULL;
    if (found) {
        *out_letter = meant[found - written];
        return 1;
    }
    if (*at != 'x' || strspn(at + 1, "0123456789abcdefABCDEF") < 2) {
        return 0;
    }
    long code = strtol((const char[]){at[1], at[2], '\0'}, NULL, 16);
    *out_letter = (char)code;
    return code > 0 && code < 0x80 ? 3 : 0;
}

static oprun_status read_quoted(lexer *input, token *out_token, oprun_error *error) {
    const char *start = input->position.at;
    const char *end = start + 1;
    for (; *end != *start; end += *end == '\\' && end[1] && end[1] != '\n' ? 2 : 1) {
        if (*end == '\0' || *end == '\n') {
            return oprun_fail(error, OPRUN_INVALID, "the closing %c is missing", *start);
        }
    }
    char *text = POOL_NEW(input->owner, char, end - start);
    if (!text) {
        return no_memory(error);
    }
    char *filled = text;
    for (const char *at = start + 1; at < end; at++, filled++) {
        *filled = *at;
        if (*at == '\\') {
            int32_t used = read_escape(at + 1, filled);
            if (used == 0) {
                input->position.at = at;
                return oprun_fail(error, OPRUN_INVALID,
                                  "unknown escape; write \\\\ for a backslash");
            }
            at += used;
        }
    }
    if (!utf8_is_valid(text)) {
        return oprun_fail(error, OPRUN_INVALID, "the quoted text is not valid UTF-8");
    }
    if (*start == '`' && *text == '\0') {
        return oprun_fail(error, OPRUN_INVALID, "a name cannot be empty");
    }
    out_token->kind = *start == '`' ? TOKEN_QUOTED : TOKEN_STRING;
    out_token->text = text;
    input->position.at = end + 1;
    return OPRUN_OK;
}

static oprun_status read_sign(lexer *input, token *out_token, oprun_error *error) {
    const char *at = input->position.at;
    const char *sign = reserved_word(at);
    for (const char *const *known = signs; !sign && *known; known++) {
        sign = strncmp(at, *known, strlen(*known)) == 0 ? *known : NULL;
    }
    if (!sign) {
        int32_t length = utf8_length(at);
        if (length == 0 || (unsigned char)*at < ' ' || *at == 0x7f) {
            return oprun_fail(error, OPRUN_INVALID, "unexpected byte 0x%02x", (unsigned char)*at);
        }
        return oprun_fail(error, OPRUN_INVALID, "unexpected character '%.*s'%s", length, at,
                          *at == '\''  ? "; strings take double quotes"
                          : length > 1 ? ", which is not ASCII"
                                       : "");
    }
    input->open_brackets += (*sign == '(' || *sign == '[') - (*sign == ')' || *sign == ']');
    input->position.at += strlen(sign);
    out_token->kind = TOKEN_SIGN;
    out_token->text = sign;
    return OPRUN_OK;
}

oprun_status lexer_next(lexer *input, token *out_token, oprun_error *error) {
    place start = input->position;
    start.at = after_spaces(start.at);
    bool line_ended = skip_blanks(&input->position);
    const char *at = input->position.at;
    const char *word = reserved_word(at);
    /* A last line without a break ends like any other, so that its comment counts. */
    line_ended = line_ended || (*at == '\0' && *start.at == '#');
    if (line_ended && input->open_brackets <= 0 && !(word && strcmp(word, "else") == 0)) {
        return read_break(input, start, out_token, error);
    }
    *out_token = (token){.kind = TOKEN_END, .where = *at ? input->position : start};
    if (*at == '\0') {
        return OPRUN_OK;
    }
    if (is_digit(*at) || (*at == '.' && is_digit(at[1]))) {
        return read_number(input, out_token, error);
    }
    if (*at == '"' || *at == '`') {
        return read_quoted(input, out_token, error);
    }
    size_t length = word ? 0 : name_length(at);
    if (length == 0) {
        return read_sign(input, out_token, error);
    }
    out_token->kind = TOKEN_NAME;
    input->position.at += length;
    return copy_text(input, at, length, out_token, error);
}
