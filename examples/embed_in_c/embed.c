/* Reads a sentence from each line of standard input, and prints its embedding. export.py has the commands to build it.
 *
 * The tokenizer is uncased BERT's for ASCII. It neither lowers nor strips the accents of other letters, and it cuts a
 * sentence at the model's longest length.
 */
#define _POSIX_C_SOURCE 200809L
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "embedder.h"

enum { BATCH = 16, LONGEST_WORD = 100, WIDTH = EMBEDDER_OUTPUT_SIZE(1, 1) };

typedef struct {
    char *text;
    int64_t id;
} Piece;

typedef struct {
    int64_t ids[EMBEDDER_LENGTH_MAX], length;
} Sentence;

static Piece *pieces; /* in the order of their text */
static size_t piece_count;

static void fail(const char *problem) {
    fprintf(stderr, "embed: %s\n", problem);
    exit(1);
}

static void *resized(void *memory, size_t bytes) {
    if (!(memory = realloc(memory, bytes))) fail("out of memory");
    return memory;
}

static int by_text(const void *left, const void *right) {
    return strcmp(((const Piece *)left)->text, ((const Piece *)right)->text);
}

static void read_vocabulary(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) fail("cannot open the vocabulary");
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) > 0; line = NULL, room = 0, piece_count++) {
        if (piece_count % 1024 == 0) pieces = resized(pieces, (piece_count + 1024) * sizeof *pieces);
        line[strcspn(line, "\n")] = '\0';
        pieces[piece_count] = (Piece){line, (int64_t)piece_count};
    }
    if (!piece_count) fail("the vocabulary is empty");
    free(line);
    fclose(file);
    qsort(pieces, piece_count, sizeof *pieces, by_text);
}

/* -1 if the vocabulary lacks it. */
static int64_t id_of(char *text) {
    Piece key = {text, 0}, *found = bsearch(&key, pieces, piece_count, sizeof *pieces, by_text);
    return found ? found->id : -1;
}

/* Leaves room for the token that ends the sentence. */
static void append(Sentence *sentence, int64_t id) {
    if (sentence->length < EMBEDDER_LENGTH_MAX - 1) sentence->ids[sentence->length++] = id;
}

/* WordPiece: the longest piece that starts the rest of the word, again and again. If none does, the word is unknown. */
static void append_word(Sentence *sentence, const char *word, size_t size) {
    int64_t before = sentence->length;
    for (size_t start = 0, stop; start < size; start = stop) {
        char piece[LONGEST_WORD + 3];
        int64_t id = -1;
        for (stop = size; size <= LONGEST_WORD && stop > start; stop--) {
            snprintf(piece, sizeof piece, "%s%.*s", start ? "##" : "", (int)(stop - start), word + start);
            if ((id = id_of(piece)) >= 0) break;
        }
        if (id < 0) {
            sentence->length = before;
            append(sentence, id_of("[UNK]"));
            return;
        }
        append(sentence, id);
    }
}

static void tokenize(Sentence *sentence, char *text) {
    sentence->length = 0;
    append(sentence, id_of("[CLS]"));
    while (*text) {
        size_t size = 0;
        for (unsigned char letter; (letter = text[size]) && !isspace(letter) && !ispunct(letter); size++) {
            text[size] = (char)tolower(letter);
        }
        append_word(sentence, text, size ? size : !isspace((unsigned char)*text));
        text += size ? size : 1;
    }
    sentence->ids[sentence->length++] = id_of("[SEP]");
}

/* Pads the sentences to the longest of them, and runs the model in working memory that is kept from call to call. */
static void print_embeddings(const Sentence *sentences, int64_t batch) {
    static int64_t ids[EMBEDDER_IDS_SIZE(BATCH, EMBEDDER_LENGTH_MAX)];
    static int64_t mask[EMBEDDER_MASK_SIZE(BATCH, EMBEDDER_LENGTH_MAX)];
    static float embeddings[BATCH * WIDTH];
    static void *workspace;
    static int64_t capacity;

    int64_t length = 0;
    for (int64_t row = 0; row < batch; row++) {
        if (sentences[row].length > length) length = sentences[row].length;
    }
    for (int64_t row = 0; row < batch; row++) {
        for (int64_t at = 0; at < length; at++) {
            mask[row * length + at] = at < sentences[row].length;
            ids[row * length + at] = at < sentences[row].length ? sentences[row].ids[at] : 0;
        }
    }

    int64_t needed = embedder_workspace_size(batch, length);
    if (needed > capacity) workspace = resized(workspace, (size_t)(capacity = needed));
    if (embedder_with_workspace(batch, length, ids, mask, embeddings, workspace, capacity) != RUSHLIGHT_OK) {
        fail("the model refused its input");
    }
    for (int64_t at = 0; at < batch * WIDTH; at++) printf("%.7g%c", embeddings[at], (at + 1) % WIDTH ? ' ' : '\n');
}

int main(int count, char **words) {
    if (count != 2) fail("usage: embed vocab.txt < sentences");
    read_vocabulary(words[1]);

    static Sentence sentences[BATCH];
    int64_t batch = 0;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        tokenize(&sentences[batch++], line);
        if (batch == BATCH) print_embeddings(sentences, batch), batch = 0;
    }
    if (batch) print_embeddings(sentences, batch);
    free(line);
    return 0;
}
