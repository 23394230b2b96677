#include "runtime/bundle/ModelSource.h"
#include "runtime/hub/HubCache.h"
#include "tests/checkpoint/MockServer.h"
#include "tests/checkpoint/Samples.h"
#include "tests/support/ExpectError.h"
#include "tests/support/ScopedEnvironment.h"

#include <openssl/sha.h>

namespace mlxcel {
namespace {

namespace fs = std::filesystem;
using Request = MockServer::Request;
using Reply = MockServer::Reply;
using testing::ElementsAre;

const std::string Commit(40, 'c');

std::string hashOf(const std::string &bytes, bool large) {
  const std::string hashed = large ? bytes : fmt::format("blob {}{}{}", bytes.size(), '\0', bytes);
  unsigned char sum[32];
  (large ? SHA256 : SHA1)(reinterpret_cast<const unsigned char *>(hashed.data()), hashed.size(),
                          sum);
  std::string hex;
  for (int i = 0; i < (large ? 32 : 20); ++i)
    hex += fmt::format("{:02x}", sum[i]);
  return hex;
}

/// Like the real hub, this one serves small files itself and redirects to storage for weights.
class Hub : public testing::Test {
protected:
  Hub() {
    for (const char *name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN",
          "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN"})
      environment.set(name, std::nullopt);
    environment.set("HF_HOME", home.path());
    environment.set("HF_ENDPOINT", hub.url + "/");
    environment.set("no_proxy", "*");
  }

  Reply answer(const Request &request) {
    if (const std::optional<Reply> reply = intercept(request))
      return *reply;
    if (request.path.starts_with("/api/models/owner/name/revision/")) {
      std::string siblings;
      for (const auto &[name, bytes] : files)
        siblings += fmt::format(R"({}{{"rfilename": "{}"}})", siblings.empty() ? "" : ",", name);
      return {200, fmt::format(R"({{"sha": "{}", "siblings": [{}]}})", Commit, siblings)};
    }
    const std::string prefix = "/owner/name/resolve/" + Commit + "/";
    if (!request.path.starts_with(prefix))
      return {404};
    const std::string name = request.path.substr(prefix.size()), &bytes = files.at(name);
    if (name.ends_with(".json"))
      return {200, bytes, fmt::format("ETag: W/\"{}\"\r\n", hashOf(bytes, false))};
    return {302, "",
            fmt::format("Location: {}/{}\r\nX-Linked-ETag: \"{}\"\r\nX-Linked-Size: {}\r\n",
                        storage.url, name, hashOf(bytes, true), bytes.size())};
  }

  Reply store(const Request &request) {
    const std::string range = honourRanges ? request.header("Range") : "";
    const size_t from = range.empty() ? 0 : std::stoul(range.substr(sizeof "bytes"));
    const size_t count = range.empty() || range.ends_with('-')
                             ? std::string::npos
                             : std::stoul(range.substr(range.find('-') + 1)) + 1 - from;
    Reply reply{range.empty() ? 200 : 206, files.at(request.path.substr(1)).substr(from, count)};
    tamper(reply);
    return reply;
  }

  std::vector<std::string> downloaded() {
    std::vector<std::string> paths;
    for (const Request &request : storage.takeRequests())
      paths.push_back(request.path + request.header("Range"));
    return paths;
  }

  void expectWhole(const char *model = "owner/name") {
    EXPECT_EQ(readFile(resolveModel(model).checkpoint / "model.safetensors"), weights);
  }

  const std::string weights = std::string(600, 'w') + std::string(400, 'x');
  std::map<std::string, std::string> files{{"config.json", "{}"},
                                           {"tokenizer.json", "[1]"},
                                           {"tokenizer_config.json", "[2]"},
                                           {"model.safetensors", weights},
                                           {"onnx/model.onnx", "unwanted"},
                                           {"../../escape.safetensors", "x"}};
  std::function<std::optional<Reply>(const Request &)> intercept = [](auto &) {
    return std::nullopt;
  };
  std::function<void(Reply &)> tamper = [](Reply &) {};
  bool honourRanges = true;
  TemporaryFolder home;
  const Path repository = home.path() / "hub/models--owner--name";
  const Path partial = repository / "blobs" / (hashOf(weights, true) + ".incomplete");
  ScopedEnvironment environment;
  MockServer storage{[this](const Request &request) { return store(request); }};
  MockServer hub{[this](const Request &request) { return answer(request); }};
};

TEST_F(Hub, FillsTheSharedCacheAndThenLeavesTheNetworkAlone) {
  const ModelSource source = resolveModel("owner/name");
  EXPECT_EQ(source.name, "name");
  EXPECT_EQ(source.checkpoint, repository / "snapshots" / Commit);
  EXPECT_EQ(fs::read_symlink(source.checkpoint / "model.safetensors"),
            "../../blobs/" + hashOf(weights, true));
  EXPECT_EQ(readFile(repository / "refs/main"), Commit);
  EXPECT_THAT(downloaded(), ElementsAre("/model.safetensors"));
  hub.takeRequests();
  expectWhole();
  expectWhole("https://huggingface.co/owner/name/tree/main");
  fs::remove_all(repository / ".listings"); // As another client leaves it.
  expectWhole();
  EXPECT_TRUE(hub.takeRequests().empty());
}

TEST_F(Hub, SendsTheTokenToTheHubOnly) {
  publishFile(home.path() / "token", "secret\r\n");
  expectWhole();
  for (const Request &request : hub.takeRequests())
    EXPECT_EQ(request.header("Authorization"), "Bearer secret");
  EXPECT_EQ(storage.takeRequests().at(0).head.find("secret"), std::string::npos);
}

TEST_F(Hub, RefusesATokenThatWouldBreakAHeader) {
  environment.set("HF_TOKEN", "a\r\nX-Other: b");
  EXPECT_ERROR(resolveModel("owner/name"), "check HF_TOKEN");
}

TEST_F(Hub, FindsTheTokenWhereThePythonClientDoes) {
  const auto sent = [&] {
    fs::remove_all(repository);
    expectWhole();
    return hub.takeRequests().at(0).header("Authorization");
  };
  publishFile(home.path() / "elsewhere", "saved");
  environment.set("HF_TOKEN_PATH", home.path() / "elsewhere");
  EXPECT_EQ(sent(), "Bearer saved");
  environment.set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  EXPECT_EQ(sent(), "");
  environment.set("HUGGING_FACE_HUB_TOKEN", "older");
  EXPECT_EQ(sent(), "Bearer older");
  environment.set("HF_TOKEN", "newer");
  EXPECT_EQ(sent(), "Bearer newer");
}

TEST_F(Hub, GoesOnWithoutARevokedTokenOrNamesItsFile) {
  publishFile(home.path() / "token", "revoked");
  intercept = [](const Request &) { return Reply{401}; };
  EXPECT_ERROR(resolveModel("owner/name"), (home.path() / "token").native());
  intercept = [](const Request &request) {
    return request.header("Authorization").empty() ? std::nullopt : std::optional(Reply{401});
  };
  expectWhole();
}

TEST_F(Hub, RefusesByTheConfigBeforeFetchingWeights) {
  files["config.json"] = R"({"model_type": "nonesuch"})";
  EXPECT_ERROR(resolveModel("owner/name"), "owner/name: unknown architecture 'nonesuch'");
  EXPECT_NO_THROW(resolveModel("owner/name", {.tokenizerOnly = true}));
  EXPECT_THAT(downloaded(), ElementsAre());
  resolveModel("owner/name", {.isDrafter = true});
  EXPECT_THAT(downloaded(), ElementsAre("/model.safetensors"));

  fs::remove_all(repository);
  files["config.json"] =
      R"({"model_type": "llama", "quantization_config": {"quant_method": "hqq"}})";
  EXPECT_ERROR(resolveModel("owner/name"), "owner/name is quantised with hqq");
  EXPECT_THAT(downloaded(), ElementsAre());
}

TEST_F(Hub, RefusesByAGgufsHeaderBeforeFetchingTheRest) {
  using namespace samples;
  const std::string large(25 << 20, 'w'), header = "/m-Q4_K_M.ggufbytes=0-25165823";
  const auto offer = [&](const char *architecture, const char *type, const std::string &text = "") {
    fs::remove_all(repository);
    files = {{"m-Q4_K_M.gguf", gguf({ggufEntry("general.architecture", 8, ggufString(architecture)),
                                     ggufEntry("text", 8, ggufString(text))},
                                    {{"w", type, {256}, large}})}};
  };
  offer("nonesuch", "0");
  EXPECT_ERROR(resolveModel("owner/name"), "owner/name:m-Q4_K_M.gguf: unknown architecture");
  EXPECT_THAT(downloaded(), ElementsAre(header));
  EXPECT_TRUE(fs::is_empty(repository / "blobs"));
  const Path others = repository / "blobs" / (hashOf(files.begin()->second, true) + ".incomplete");
  publishFile(others, "GGUF");
  EXPECT_ERROR(resolveModel("owner/name"), "unknown architecture");
  EXPECT_EQ(readFile(others), "GGUF");
  downloaded();

  offer("llama", "34");
  EXPECT_ERROR(resolveModel("owner/name"), "w has the type TQ1_0");
  EXPECT_THAT(downloaded(), ElementsAre(header));

  for (const std::string &text :
       {std::string(), large}) { // A header may be longer than is checked.
    offer("llama", "0", text);
    EXPECT_TRUE(readFile(resolveModel("owner/name").checkpoint) == files.begin()->second);
    EXPECT_THAT(downloaded(), ElementsAre(header, "/m-Q4_K_M.ggufbytes=25165824-"));
  }
}

TEST_F(Hub, RefusesByTheFirstShardBeforeFetchingTheOthers) {
  using namespace samples;
  files = {{"m-Q4_K_M-00001-of-00002.gguf",
            gguf({ggufEntry("general.architecture", 8, ggufString("nonesuch"))}, {})},
           {"m-Q4_K_M-00002-of-00002.gguf", weights}};
  EXPECT_ERROR(resolveModel("owner/name"), "unknown architecture 'nonesuch'");
  EXPECT_THAT(downloaded(), ElementsAre("/m-Q4_K_M-00001-of-00002.gguf"));
}

TEST_F(Hub, TakesNoVariantThatAnotherClientCached) {
  files = {{"m-Q6_K.gguf", "plain"}, {"m-UD-Q6_K.gguf", "variant"}, {"mtp-m-Q6_K.gguf", "head"}};
  for (const auto &[name, bytes] : files) {
    fs::remove_all(repository);
    publishFile(repository / "refs/main", Commit);
    publishFile(repository / "snapshots" / Commit / name, bytes);
    EXPECT_EQ(readFile(resolveModel("owner/name:Q6_K").checkpoint), "plain") << name;
    EXPECT_EQ(hub.takeRequests().empty(), bytes == "plain");
  }
}

TEST_F(Hub, FollowsARenamedRepositoryButNotALoop) {
  intercept = [](const Request &request) -> std::optional<Reply> {
    std::string path = request.path;
    if (const size_t at = path.find("/old/"); at != std::string::npos)
      return Reply{307, "moved", "Location: " + path.replace(at, 5, "/name/") + "\r\n"};
    if (path.find("/loop/") != std::string::npos)
      return Reply{307, "", "Location: " + path + "\r\n"};
    return std::nullopt;
  };
  expectWhole("owner/old");
  EXPECT_ERROR(resolveModel("owner/loop"), "redirected more than 10 times");
}

TEST_F(Hub, ExplainsRefusals) {
  const std::pair<Reply, const char *> cases[] = {
      {{401}, "set HF_TOKEN"},
      {{403, "", "X-Error-Code: GatedRepo\r\n"}, "is gated"},
      {{404}, "not found on the hub"},
      {{429, "", "Retry-After: 0\r\n"}, "limiting requests"},
      {{429, "", "Retry-After: 3600\r\n"}, "limiting requests"},
      {{429, "", "RateLimit: \"api\";r=0;t=3600\r\n"}, "limiting requests"},
      {{503, "", "Retry-After: 0\r\n"}, "HTTP 503"},
      {{200, "<html>Sign in to this network"}, "not valid JSON"},
      {{200, R"({"sha": "../../elsewhere"})"}, "names no commit"},
  };
  for (const auto &refusal : cases) {
    intercept = [&](const Request &) { return refusal.first; };
    EXPECT_ERROR(resolveModel("owner/name"), refusal.second);
  }
  EXPECT_FALSE(fs::exists(repository));
}

TEST_F(Hub, WaitsOutARateLimit) {
  intercept = [count = 0](const Request &) mutable {
    const std::optional<Reply> replies[] = {Reply{429, "", "Retry-After: 0\r\n"},
                                            Reply{429, "", "RateLimit: \"api\";r=0;t=0\r\n"},
                                            Reply{408, "", "Retry-After: 0\r\n"}, std::nullopt};
    return replies[count++ % std::size(replies)];
  };
  expectWhole();
}

TEST_F(Hub, ResumesAfterEachDroppedConnection) {
  tamper = [](Reply &reply) { reply.dropAfter = 400; };
  expectWhole();
  EXPECT_THAT(downloaded(), ElementsAre("/model.safetensors", "/model.safetensorsbytes=400-",
                                        "/model.safetensorsbytes=800-"));
}

TEST_F(Hub, ResumesWhatAKilledRunLeft) {
  publishFile(partial, weights.substr(0, 700));
  expectWhole();
  EXPECT_THAT(downloaded(), ElementsAre("/model.safetensorsbytes=700-"));
}

TEST_F(Hub, StartsAgainWhenRangesAreIgnored) {
  publishFile(partial, weights.substr(0, 700));
  honourRanges = false;
  expectWhole();
}

TEST_F(Hub, StartsAgainWhenTheKeptPartIsDamaged) {
  publishFile(partial, "damaged");
  expectWhole();
}

TEST_F(Hub, DiscardsAWrongChecksum) {
  tamper = [](Reply &reply) { reply.body[5] = '!'; };
  EXPECT_ERROR(resolveModel("owner/name"), "wrong checksum");
  EXPECT_FALSE(fs::exists(partial) ||
               fs::exists(repository / "snapshots" / Commit / "model.safetensors"));
  tamper = [](Reply &) {};
  expectWhole();
}

TEST_F(Hub, ReplacesADeletedBlob) {
  expectWhole();
  fs::remove(repository / "blobs" / hashOf(weights, true));
  expectWhole();
}

TEST_F(Hub, DownloadsOnceForSeveralCallers) {
  {
    std::vector<std::jthread> callers;
    while (callers.size() < 4)
      callers.emplace_back([&] { expectWhole(); });
  }
  EXPECT_THAT(downloaded(), ElementsAre("/model.safetensors"));
}

TEST_F(Hub, WorksOfflineFromAWarmCacheOnly) {
  resolveModel("owner/name", {.tokenizerOnly = true});
  EXPECT_THAT(downloaded(), ElementsAre());
  environment.set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(
      readFile(resolveModel("owner/name", {.tokenizerOnly = true}).checkpoint / "tokenizer.json"),
      "[1]");
  EXPECT_ERROR(resolveModel("owner/name"), "HF_HUB_OFFLINE is set");
  environment.set("HF_HUB_OFFLINE", "0");
  expectWhole();
  hub.stop();
  expectWhole();
  EXPECT_ERROR(resolveModel("owner/other"), "cannot reach the hub");
}

TEST_F(Hub, IsUnreachableWhenTheHandshakeFails) {
  environment.set("HF_ENDPOINT", "https" + hub.url.substr(hub.url.find(':')));
  EXPECT_ERROR(resolveModel("owner/name"), "cannot reach the hub");
}

TEST_F(Hub, NamesACacheThatCannotBeWritten) {
  publishFile(home.path() / "hub", "a file in the way");
  EXPECT_ERROR(resolveModel("owner/name"), "cannot write");
}

TEST_F(Hub, FetchesTheShardsBesideAStaleIndex) {
  files["model.safetensors.index.json"] =
      R"({"weight_map": {"a": "model-00001-of-00009.safetensors"}})";
  expectWhole();
}

TEST_F(Hub, FetchesOnlyTheChosenGguf) {
  files.clear();
  for (const char *name : {"m-Q4_K_M.gguf", "m-Q8_0.gguf", "mmproj-Q4_K_M.gguf", "config.json",
                           "Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf"})
    files[name] = name;
  files["Q6_K/m-Q6_K-00001-of-00002.gguf"] = samples::typicalGguf();
  EXPECT_EQ(resolveModel("owner/name:q6_k").name, "m-Q6_K");
  EXPECT_THAT(downloaded(),
              ElementsAre("/Q6_K/m-Q6_K-00001-of-00002.gguf", "/Q6_K/m-Q6_K-00002-of-00002.gguf"));
  EXPECT_EQ(readFile(resolveModel("owner/name").checkpoint), "m-Q4_K_M.gguf");
  EXPECT_THAT(downloaded(), ElementsAre("/m-Q4_K_M.gguf"));
  EXPECT_ERROR(resolveModel("owner/name:Q2_K"), "Q8_0         m-Q8_0.gguf");
}

TEST_F(Hub, FetchesAnMmprojWhenItIsNeeded) {
  files = {{"Q8_0/m-Q8_0.gguf", "model"}, {"mmproj-F16.gguf", "tower"}};
  const Path mmproj = resolveModel("owner/name:Q8_0").mmproj;
  EXPECT_THAT(downloaded(), ElementsAre("/Q8_0/m-Q8_0.gguf"));
  const auto complete = [&] {
    if (const std::optional<Snapshot> snapshot = Snapshot::around(mmproj))
      snapshot->complete(mmproj);
  };
  environment.set("HF_HUB_OFFLINE", "1");
  EXPECT_ERROR(complete(), "owner/name:mmproj-F16.gguf is not in the hub cache");
  environment.set("HF_HUB_OFFLINE", std::nullopt);
  complete();
  complete();
  EXPECT_THAT(downloaded(), ElementsAre("/mmproj-F16.gguf"));
  EXPECT_EQ(readFile(mmproj), "tower");
}

TEST_F(Hub, FetchesTheSettingsForImagesButDoesNotNeedThem) {
  files["preprocessor_config.json"] = "[3]";
  const Path settings = resolveModel("owner/name").checkpoint / "preprocessor_config.json";
  EXPECT_EQ(readFile(settings), "[3]");
  fs::remove(settings);
  environment.set("HF_HUB_OFFLINE", "1");
  expectWhole();
}

TEST_F(Hub, APullAsksForWhatIsNew) {
  expectWhole();
  files["generation_config.json"] = "[4]";
  const Path checkpoint = pullFromHub({"owner/name"});
  EXPECT_EQ(readFile(checkpoint / "generation_config.json"), "[4]");
  EXPECT_THAT(downloaded(), ElementsAre("/model.safetensors"));
}

TEST(HubReference, PicksTheMmprojThatIsNamedLikeTheModel) {
  std::set<std::string> files{"a-4b-Q8_0.gguf", "._mmproj-BF16.gguf", "mmproj.txt"};
  EXPECT_EQ(chooseMmproj(files, "a-4b-Q8_0.gguf"), "");
  files.insert({"mmproj-F32.gguf", "mmproj-F16.gguf", "mmproj-Q8_0.gguf"});
  EXPECT_EQ(chooseMmproj(files, "a-4b-Q8_0.gguf"), "mmproj-F16.gguf");
  files.insert({"mmproj-a-12b-f16.gguf", "mmproj-a-4b-Q8_0.gguf", "mmproj-a-4b-f16.gguf",
                "B.mmproj-Q8_0.gguf", "mmproj.gguf"});
  EXPECT_EQ(chooseMmproj(files, "/models/A-4B-Q8_0.gguf"), "mmproj-a-4b-f16.gguf");
  EXPECT_EQ(chooseMmproj(files, "b.Q4_K_M.gguf"), "B.mmproj-Q8_0.gguf");
}

TEST(HubReference, PicksAQuantisationByWholeWords) {
  const std::set<std::string> files{
      "M-BF16.gguf",       "M-F16.gguf",       "M-Q4_K.gguf",     "M-Q4_K_S.gguf",
      "M-UD-Q4_K_XL.gguf", "M-UD-Q5_K_M.gguf", "M.Q5_K_M.gguf",   "M-IQ4_XS-imatrix.gguf",
      "M.imatrix.gguf",    "mmproj-F16.gguf",  "mmproj-F32.gguf", "M-Q8_0-00001-of-00002.gguf"};
  const std::pair<const char *, const char *> cases[] = {{"f16", "M-F16.gguf"},
                                                         {"Q4_K", "M-Q4_K.gguf"},
                                                         {"q4_k_xl", "M-UD-Q4_K_XL.gguf"},
                                                         {"Q5_K_M", "M.Q5_K_M.gguf"},
                                                         {"UD-Q5_K_M", "M-UD-Q5_K_M.gguf"},
                                                         {"IQ4_XS", "M-IQ4_XS-imatrix.gguf"},
                                                         {"m-bf16.gguf", "M-BF16.gguf"}};
  for (const auto &[selector, file] : cases)
    EXPECT_THAT(chooseGguf(files, selector, "repo"), ElementsAre(file));
  EXPECT_ERROR(chooseGguf(files, "", "repo"), "repo has no Q4_K_M. Choose one");
  EXPECT_ERROR(chooseGguf(files, "F32", "repo"), "has no F32");
  EXPECT_ERROR(chooseGguf(files, "Q8_0", "repo"), "M-Q8_0-00002-of-00002.gguf is missing");
}

TEST(HubReference, TakesADrafterOnlyByItsNameOrForWantOfAModel) {
  for (const std::string drafter :
       {"mtp-m-F16.gguf", "MTP/m-F16.gguf", "m-F16-MTP.gguf", "m-DFlash-F16.gguf",
        "eagle3-m-F16.gguf", "m-it-assistant.F16.gguf"}) {
    const std::set<std::string> files{drafter, "a-long-name-MTP-Q8_0.gguf", "._m-F16.gguf"};
    EXPECT_ERROR(chooseGguf(files, "F16", "repo"), "has no F16") << drafter;
    EXPECT_EQ(soleGguf(files), "a-long-name-MTP-Q8_0.gguf");
    EXPECT_THAT(chooseGguf(files, Path(drafter).filename().native(), "repo"), ElementsAre(drafter));
    EXPECT_THAT(chooseGguf({drafter}, "F16", "repo"), ElementsAre(drafter));
    EXPECT_THAT(chooseGguf(files, "F16", "repo", Drafters::Counted), ElementsAre(drafter));
  }
  EXPECT_THAT(chooseGguf({"MTP/m.gguf", "full/m.gguf"}, "m.gguf", "repo"),
              ElementsAre("full/m.gguf"));
}

TEST(HubReference, AFolderSelectsAmongItsOwnFiles) {
  const std::set<std::string> files{"m-Q4_K_M.gguf", "Q8_0/m-Q8_0.gguf", "old/m-Q2_K.gguf",
                                    "old/m-Q4_K_M.gguf"};
  EXPECT_THAT(chooseGguf(files, "Q8_0/", "repo"), ElementsAre("Q8_0/m-Q8_0.gguf"));
  EXPECT_THAT(chooseGguf(files, "old/", "repo"), ElementsAre("old/m-Q4_K_M.gguf"));
  EXPECT_ERROR(chooseGguf(files, "new/", "repo"), "repo/new/ has no GGUF model");
}

TEST(HubReference, ReadsPastedAddresses) {
  const std::pair<const char *, const char *> cases[] = {
      {" a/b\r\n", "a/b  main"},
      {"a/b:Q4_K_M", "a/b Q4_K_M main"},
      {"hf://a/b:Q8_0", "a/b Q8_0 main"},
      {"hf://models/b", "models/b  main"},
      {"hf://models/a/b@v2/d/m.gguf", "a/b d/m.gguf v2"},
      {"hf://a/b/m.gguf", "a/b m.gguf main"},
      {"hf://a/b/m-3.3-Q8_0", "a/b m-3.3-Q8_0/ main"},
      {"hf://a/b/config.json", "a/b  main"},
      {"hf://a/b@refs/pr/7/Q8_0", "a/b Q8_0/ refs/pr/7"},
      {"https://huggingface.co/a/b/tree/main/Q8_0", "a/b Q8_0/ main"},
      {"hf.co/a/b:Q8_0", "a/b Q8_0 main"},
      {"https://huggingface.co/a/b/?library=transformers#use", "a/b  main"},
      {"https://huggingface.co/a/b/tree/refs%2Fpr%2F1", "a/b  refs/pr/1"},
      {"https://huggingface.co/a/b/blob/main/config.json", "a/b  main"},
      {"https://huggingface.co/a/b/resolve/v2/d/m%20x.gguf?download=true", "a/b d/m x.gguf v2"},
      {"https://huggingface.co/a/b?show_file_info=m.gguf", "a/b m.gguf main"}};
  for (const auto &[text, parts] : cases) {
    const HubReference reference = HubReference::parse(text).value_or(HubReference{});
    EXPECT_EQ(reference.repository + " " + reference.selector + " " + reference.revision, parts);
  }
  for (const char *text : {"name", "/a/b", "./b", "../b", "a/b/c", "a b/c", "models/m.gguf",
                           "https://example.org/a/b"})
    EXPECT_FALSE(HubReference::parse(text)) << text;
}

} // namespace
} // namespace mlxcel
