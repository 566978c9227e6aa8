#include "fuzz/pillow.hpp"

#include <unistd.h>

#include "fuzz/fuzz.hpp"

namespace recio {
namespace {

// Each message, in either direction, is a 32-bit size and that many bytes.
class Oracle {
public:
    Oracle() {
        const char* command = std::getenv("RECIO_ORACLE");
        REQUIRE(command);
        int ends[2];
        REQUIRE(pipe(ends) == 0);
        const auto [read_end, write_end] = ends;
        questions_ = popen((std::string(command) + " " + std::to_string(write_end)).c_str(), "w");
        close(write_end);
        answers_ = fdopen(read_end, "r");
        REQUIRE(questions_ && answers_);
    }

    ~Oracle() {
        pclose(questions_);
        std::fclose(answers_);
    }

    Buffer ask(Bytes question) {
        const uint32_t question_size = uint32_t(question.size);
        std::fwrite(&question_size, sizeof question_size, 1, questions_);
        std::fwrite(question.data, 1, question.size, questions_);
        std::fflush(questions_);

        uint32_t answer_size = 0;
        REQUIRE(std::fread(&answer_size, sizeof answer_size, 1, answers_) == 1);
        Buffer answer(answer_size);
        REQUIRE(answer.empty() || std::fread(answer.data(), answer.size(), 1, answers_) == 1);
        return answer;
    }

private:
    std::FILE* questions_;
    std::FILE* answers_;
};

}  // namespace

Buffer pillow_pixels(Bytes image) {
    static Oracle oracle;
    return oracle.ask(image);
}

}  // namespace recio
