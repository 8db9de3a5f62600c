/* Reads 28 x 28 images of raw pixels from standard input, and prints the class of each. */
#include <stdio.h>

#include "net.h"

int main(void) {
    uint8_t pixels[NET_PIXELS_SIZE];
    float logits[NET_OUTPUT_SIZE];

    while (fread(pixels, sizeof pixels, 1, stdin) == 1) {
        int status = net(pixels, logits);
        if (status != RUSHLIGHT_OK) {
            fprintf(stderr, "net failed with status %d\n", status);
            return 1;
        }
        int best = 0;
        for (int label = 1; label < NET_OUTPUT_SIZE; label++) {
            if (logits[label] > logits[best]) best = label;
        }
        printf("%d\n", best);
    }
    return 0;
}
