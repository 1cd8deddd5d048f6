/* Source text as tokens. */
#ifndef TOOLS_TEXT_LEXER_H
#define TOOLS_TEXT_LEXER_H

#include "tools/text/source.h"

typedef enum token_kind {
    TOKEN_END,
    TOKEN_BREAK,  /* the end of a line; `text` is its comment, or NULL */
    TOKEN_SIGN,   /* punctuation, an operator or a reserved word */
    TOKEN_NAME,   /* dots included */
    TOKEN_QUOTED, /* a name in backquotes */
    TOKEN_STRING,
    TOKEN_INT,
    TOKEN_REAL,
} token_kind;

typedef struct token {
    token_kind kind;
    place where;
    const char *text;
    int64_t integer;
    double real;
} token;

typedef struct lexer {
    pool *owner;
    place position; /* after a failure, the place of the fault */
    int32_t open_brackets;
} lexer;

oprun_status lexer_next(lexer *input, token *out_token, oprun_error *error);

/* Whether `name` can be written without backquotes. */
bool lexer_is_plain_name(const char *name);

#endif
