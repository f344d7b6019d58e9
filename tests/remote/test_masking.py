"""What is shown of a URL holds no secret, and still says which video it is."""

import pytest

from isolated_decode.sources.secrets import is_masked, masked_url, url_key, without_secrets

SIGNED = [
    "https://user:@@@h/a.mp4",
    "https://user@example.org:@@@h/a.mp4",
    "https://@@@h/a.mp4",
    "https://@@:x-oauth-basic@h/a.mp4",
    "HTTP://user:a/b?c#@@@h:80/a.mp4",
    "sftp://user:@@@h/a.mp4",
    "s3://AKIA:a/@@@bucket/a.mp4",
    "zip://a.mp4::https://user:@@@h/all.zip?token=@@",
    "simplecache::https://@@@h/a.mp4",
    "https://h/a.mp4?name=my clips/a.mp4&Signature=@@",
    "https://h/my clips/a.mp4?filename='a b'&token=@@&id=7",
    "https://h/a?X-Amz-Credential=@@&X-Amz-Date=@@&X-Amz-Security-Token=@@&X-Amz-Signature=@@&versionId=3",
    "https://h/a?X-Goog-Date=@@&X-Goog-Signature=@@",
    "https://h/a?AWSAccessKeyId=@@&Expires=@@&Signature=@@",
    "https://h/a?Policy=@@&Signature=@@&Key-Pair-Id=@@",
    "https://h/a?sv=2022-11-02&st=@@&se=@@&sr=b&sp=r&sig=@@",
    "az://container/a.mp4?sig=@@",
    "https://h/a.mp4?md5=@@&expires=@@",
    "https://h/a.mp4?hdnts=exp=@@~hmac=@@",
    "https://h/get?id=7&access_token=@@",
    "https://h/videos/123?jwt=@@",
    "https://h/a.mp4#access_token=@@",
]
DOUBTFUL = [
    "https://h/download?token=@@",
    "https://h/get?key=@@",
    "https://h/a.mp4?session=@@",
    "https://h/a.mp4?x=0123456789@@",
    "https://h/a.mp4?0123456789@@==",
    "https://h/get?path=b.mp4%3Fsig%3D@@",
    "https://h/get?id=1;sig=@@",
]
PLAIN = [
    "https://h/get?id=0123456789abcdef@@",
    "https://h/get?key=clips/@@.mp4",
    "https://h/a.mp4?v=@@&codec=h264&author=me",
    "https://h:80/me@example.org/@@.mp4",
    "http://[::1]:80/a@b/@@.mp4",
    "abfs://@@@account.example/a.mp4",
    "hf://datasets/me/videos@@@/a.mp4",
    "s3://bucket/why? a long title, and @@.mp4",
    "/data/a.mp4?token=@@",
]


def twice(form):
    return [
        form.replace("@@@/", "@%s/").replace("@@", "%s").replace("%s", word)
        for word in ("hunter2", "sesame3")
    ]


@pytest.mark.parametrize("form", SIGNED + DOUBTFUL)
def test_a_secret_is_masked_for_good(form):
    url = twice(form)[0]
    shown = masked_url(url)
    assert "hunter2" not in shown + url_key(url) + without_secrets(f"403, url='{url}' and <{url}>")
    assert (masked_url(shown), url_key(shown)) == (shown, url_key(url))
    assert is_masked(shown)
    assert not is_masked(url)


@pytest.mark.parametrize("form", SIGNED + DOUBTFUL + PLAIN)
def test_only_a_signature_is_no_part_of_the_video(form):
    first, second = twice(form)
    assert (url_key(first) == url_key(second)) == (form in SIGNED)
    assert (masked_url(first) == first == url_key(first)) == (form in PLAIN)
